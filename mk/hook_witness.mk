# hook-witness tells the tests whether the kernel skipped a hook. It lies among the workloads, so that
# they find it.

WITNESS_BUILD := $(BUILD)/tests/hook_witness

workloads: $(BUILD)/tests/workloads/hook-witness

$(BUILD)/tests/workloads/hook-witness: $(WITNESS_BUILD)/main.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call library_ldflags,libbpf)

$(WITNESS_BUILD)/main.o: $(BUILD)/witness.skel.h

$(BUILD)/witness.skel.h: $(WITNESS_BUILD)/witness.bpf.o
	$(BPFTOOL) gen skeleton $< name witness > $@

$(WITNESS_BUILD)/witness.bpf.o: tests/hook_witness/witness.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -Wall $(if $(WERROR),-Werror) -MD -MP -c -o $@ $<
