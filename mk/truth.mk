# `make bench-truth` holds the unwinder against a shadow stack, in programs that are hard to unwind.

TRUTH_PROGRAMS ?= tls-records rsa ecdsa gcrypt sodium gmp blas zstd igzip jpeg x264 pcre2 ucontext \
	boost node node-baseline node-interpreter java luajit
TRUTH_BURSTS ?= 3
TRUTH_TOOLS := $(addprefix $(BUILD)/tests/bench/,truth_judge truth_programs/libraries)
TRUTH_LIBRARIES := libcrypto libgcrypt libsodium gmp openblas libzstd libisal libjpeg x264 libpcre2-8

test-tools: $(BUILD)/tests/bench/truth_judge

.PHONY: bench-truth
bench-truth: packages-bench-truth
	@$(MAKE) -s $(PARALLEL) $(TRUTH_TOOLS)
	@BUILD=$(abspath $(BUILD)) BURSTS=$(TRUTH_BURSTS) tests/bench/truth $(TRUTH_PROGRAMS)

$(BUILD)/tests/bench/truth_judge: %: %.o $(BUILD)/unit.a $(BUILD)/daemon.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call library_ldflags,$(DAEMON_LIBRARIES))

$(BUILD)/tests/bench/truth_programs/libraries: $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) $(call library_cflags,$(TRUTH_LIBRARIES)) -o $@ $< \
		$(shell pkg-config --libs $(TRUTH_LIBRARIES)) -lboost_context

# Only this benchmark installs the headers that clang-tidy would need.
$(BUILD)/tests/bench/truth_programs/libraries.tidy: ;
