# `make lint` runs each of LINT_STEPS. Its results are kept apart, under build/lint/, so a second run
# checks only what has changed.

LINT_STEPS := lint-format lint-shell lint-cycles lint-eslint lint-tsc lint-warnings lint-tidy
LINT_BUILD ?= $(BUILD)/lint

C_SOURCES = $(call sources,bpf cli daemon lib tests)
C_HEADERS = $(shell find bpf cli daemon lib tests -name '*.h')
SHELL_SOURCES = $(shell grep -rlE '^\#!/.*(sh|bats)$$' .ci debian mk systemd tests) \
	$(shell find tests $(wildcard completion) -name '*.bash')

.PHONY: lint $(LINT_STEPS) format tidy
lint:
	@$(MAKE) $(PARALLEL) --keep-going $(LINT_STEPS)

format:
	@clang-format -i $(C_SOURCES) $(C_HEADERS)

lint-format:
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)

lint-shell:
	@shellcheck $(SHELL_SOURCES)

lint-cycles:
	@mk/include-cycles bpf cli daemon lib

lint-warnings:
	@$(MAKE) -s $(PARALLEL) BUILD=$(LINT_BUILD) WERROR=1 all unit-tests workloads

lint-tidy: lint-warnings
	@$(MAKE) -s $(PARALLEL) --keep-going BUILD=$(LINT_BUILD) WERROR=1 tidy

tidy: $(patsubst %.c,$(BUILD)/%.tidy,$(C_SOURCES))

# The deep mode takes many minutes.
SHALLOW_ANALYSIS := -Xclang -analyzer-config -Xclang mode=shallow
TIDY_FLAGS = -- $(SOURCE_FLAGS)
# The kernel dictates the parameters of BPF programs and callbacks.
$(BUILD)/bpf/%.tidy $(BUILD)/%.bpf.tidy: TIDY_FLAGS = --checks=-misc-unused-parameters -- $(BPF_FLAGS)

# The object stands for the source and every header that it includes.
$(BUILD)/%.tidy: $(BUILD)/%.o .clang-tidy
	clang-tidy --quiet $*.c $(TIDY_FLAGS) -fno-caret-diagnostics $(SHALLOW_ANALYSIS)
	touch $@

$(BUILD)/tests/workloads/%.o: WARNINGS += -Wno-format-zero-length
