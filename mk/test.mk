# The groups of tests. TESTS, CONDA_TESTS and VM_TESTS narrow theirs to some programs or bats files.

TESTS ?= $(UNIT_TESTS) $(wildcard tests/*.bats) tests/incidents/quick.bats
CONDA_TESTS ?= $(shell grep -l '_tags=.*conda-forge' tests/*.bats)
VM_TESTS ?= tests/vm tests/timeline.bats
VM_KERNELS ?= 6.1 6.12

# Debian's metapackage for the newest kernel of each series.
KERNEL_PACKAGE_6.1 := linux-image-$(DEBIAN_MACHINE)
KERNEL_PACKAGE_6.12 := linux-image-6.12-$(DEBIAN_MACHINE)
KERNEL_PACKAGE_rt := linux-image-rt-$(DEBIAN_MACHINE)

TEST_ENVIRONMENT = BUILD=$(abspath $(BUILD)) DEB=$(abspath $(DEB))

TEST_SERVERS := $(addprefix $(BUILD)/,promtool clickhouse-server)
CONDA_SERVERS := $(BUILD)/minio

.PHONY: test test-tools test-conda test-package test-vm test-power-cuts vm-kernels

test-tools: workloads servers $(TEST_SERVERS) node-tools

test: packages-test
	@$(MAKE) -s $(PARALLEL) all unit-tests test-tools
	@$(TEST_ENVIRONMENT) TEST_TAGS='!conda-forge' tests/run $(TESTS)

# The tests that need a program which Debian does not have.
test-conda: packages-test
	@$(MAKE) -s $(PARALLEL) all test-tools $(CONDA_SERVERS)
	@$(TEST_ENVIRONMENT) TEST_TAGS=conda-forge tests/run $(CONDA_TESTS)

test-package: packages-test-package
	@$(MAKE) -s $(DEB)
	@$(TEST_ENVIRONMENT) BATS_TEST_TIMEOUT=900 tests/run $(wildcard tests/package/*.bats)

test-vm: packages-test-vm
	@$(MAKE) -s $(PARALLEL) $(DEB) all workloads vm-kernels
	@$(TEST_ENVIRONMENT) KERNELS='$(VM_KERNELS)' tests/vm/run $(VM_TESTS)

POWER_CUTS ?= 20
test-power-cuts: packages-test-vm
	@$(MAKE) -s $(PARALLEL) all workloads $(BUILD)/vm-disk/vmlinuz
	@$(TEST_ENVIRONMENT) tests/vm/power-cuts $(BUILD)/vm-disk $(POWER_CUTS)

$(BUILD)/vm-disk/vmlinuz: tests/vm/unpack-kernel
	tests/vm/unpack-kernel $(KERNEL_PACKAGE_6.1) $(@D) virtio_blk crc32c_generic ext4

vm-kernels: $(VM_KERNELS:%=$(BUILD)/vm/%/vmlinuz)

$(BUILD)/vm/%/vmlinuz: tests/vm/unpack-kernel
	tests/vm/unpack-kernel $(KERNEL_PACKAGE_$*) $(@D)

# Unpacked, since installing their packages would enable servers.
$(BUILD)/promtool: PACKAGE := prometheus
$(BUILD)/clickhouse-server: PACKAGE := clickhouse-server
$(BUILD)/promtool $(BUILD)/clickhouse-server:
	rm -rf $@.package && mkdir -p $@.package
	cd $@.package && $(CURDIR)/mk/packages unpack $(PACKAGE)
	mv $@.package/usr/*bin/$(@F) $@ && rm -r $@.package

# Debian has no S3 server.
$(BUILD)/minio:
	@command -v micromamba >/dev/null || { echo "These tests need micromamba, to install MinIO from" \
		"conda-forge. Install micromamba, or put a minio program at $@." >&2; exit 1; }
	rm -rf $@.package
	micromamba create --quiet --yes --prefix $(abspath $@.package) --override-channels \
		--channel conda-forge minio-server
	ln -sf minio.package/bin/minio $@
