# Fuzzing, and the end-to-end tests under AddressSanitizer and UndefinedBehaviorSanitizer.

SANITIZER_FLAGS := -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

# Each tests/fuzz/NAME_fuzz.c is a fuzzer. Only the code that it aims at is compiled again, with
# instrumentation; the rest comes from the ordinary build.
FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 600
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_CORPUS ?= $(FUZZ_BUILD)/corpus
FUZZ_PROGRAMS := $(FUZZERS:%=$(FUZZ_BUILD)/%_fuzz)

instrumented = $(patsubst %.c,$(FUZZ_BUILD)/%.o,$(wildcard $(1)))
$(FUZZ_BUILD)/trace_fuzz: $(call instrumented,lib/events/*.c lib/trace/*.c lib/timeline/*.c cli/analysis/*.c \
	cli/findings/*.c cli/why/*.c lib/stalls/*.c lib/digest/*.c cli/report/*.c cli/selection/*time*.c lib/base/units.c $(FUZZ_ALSO))
$(FUZZ_BUILD)/protocol_fuzz: $(call instrumented,daemon/control/connection.c daemon/control/commands.c \
	daemon/control/attach.c daemon/control/tra*.c \
	lib/config/*option*.c lib/config/trigger_rule.c lib/base/units.c)
$(FUZZ_BUILD)/trigger_hit_fuzz: $(call instrumented,daemon/triggers/trigger_hit.c lib/config/trigger_rule.c)
$(FUZZ_BUILD)/perf_map_fuzz: $(call instrumented,daemon/stacks/runtimes/perf_map.c)
$(FUZZ_BUILD)/go_table_fuzz: $(call instrumented,lib/symbols/go_*.c lib/symbols/elf_image.c \
	lib/arch/$(MACHINE)/code.c)
$(FUZZ_BUILD)/names_fuzz: $(call instrumented,lib/symbols/elf_file.c lib/symbols/symbol_table.c lib/symbols/folding.c)
$(FUZZ_BUILD)/probe_sites_fuzz: $(call instrumented,lib/symbols/probe_sites.c lib/symbols/breakpoint.c \
	lib/symbols/function_exits.c lib/symbols/usdt.c lib/arch/$(MACHINE)/*.c daemon/stacks/runtimes/tables/tokio.c)
$(FUZZ_BUILD)/code_flow_fuzz: $(call instrumented,lib/arch/*.c lib/arch/$(MACHINE)/*.c lib/symbols/cfi_expression.c)
$(FUZZ_BUILD)/unwind_fuzz: $(call instrumented,daemon/stacks/unwind.c lib/arch/*.c)
$(FUZZ_BUILD)/worker_fuzz: $(call instrumented,daemon/worker/messages.c daemon/stacks/modules.c \
	daemon/worker/debug_file.c daemon/worker/file_reader.c daemon/stacks/address_space.c \
	daemon/stacks/unwind.c lib/arch/unwind_rule.c)

$(FUZZ_PROGRAMS): $(FUZZ_BUILD)/%: $(FUZZ_BUILD)/tests/fuzz/%.o $(BUILD)/tests/fuzz/fuzz.o \
		$(addprefix $(BUILD)/,unit.a daemon.a cli.a lib.a)
	$(CLANG) $(SANITIZER_FLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(call library_ldflags,$(ALL_LIBRARIES))

# The ordinary object stands for the source and every header that it includes.
$(FUZZ_BUILD)/%.o: $(BUILD)/%.o
	@mkdir -p $(@D)
	$(CLANG) $(SOURCE_FLAGS) $(SANITIZER_FLAGS) -fsanitize=fuzzer-no-link -w -c -o $@ $*.c

.PHONY: fuzzers fuzz test-fuzz
fuzzers: $(FUZZ_PROGRAMS)

fuzz: packages-fuzz
	@$(MAKE) -s $(PARALLEL) fuzzers
	@tests/fuzz/run $(abspath $(FUZZ_CORPUS)) $(FUZZ_SECONDS) $(abspath $(FUZZ_PROGRAMS))

# From the seeds alone, for a fixed number of inputs, however busy the machine is.
test-fuzz:
	@rm -rf $(FUZZ_BUILD)/test
	@FUZZ_OPTIONS='-runs=1000 -seed=1 -timeout=600' $(MAKE) -s fuzz FUZZ_CORPUS=$(FUZZ_BUILD)/test

# Only dial9d and dial9ctl are built again; the tests find all else through links. gcc's two shared
# runtimes cannot both write their reports to a file, so they are linked statically.
SANITIZED_BUILD := $(BUILD)/sanitized
ifdef SANITIZED
CFLAGS := $(SANITIZER_FLAGS)
LDFLAGS := -static-libasan -static-libubsan
$(BUILD)/tests/sanitizers/worker_reports.o: CPPFLAGS += -DWORKER_REPORTS='"$(abspath $(BUILD))/worker-reports"'
$(BUILD)/dial9d: $(BUILD)/tests/sanitizers/worker_reports.o
endif

.PHONY: test-sanitizers
test-sanitizers: packages-test
	@$(MAKE) -s $(PARALLEL) test-tools
	@$(MAKE) -s $(PARALLEL) BUILD=$(SANITIZED_BUILD) SANITIZED=true all
	@ln -sfr $(TEST_SERVERS) $(SANITIZED_BUILD) && ln -sfr $(BUILD)/tests/workloads $(SANITIZED_BUILD)/tests
	@BUILD=$(abspath $(SANITIZED_BUILD)) TEST_TAGS='!conda-forge' \
		tests/sanitizers/run $(filter %.bats,$(TESTS))
