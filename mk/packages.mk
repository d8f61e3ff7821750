# The Debian 12 packages that each job needs. `make packages-JOB` installs those that are missing.

PACKAGES_build := gcc libc6-dev clang bpftool pkgconf libbpf-dev libzydis-dev \
	libdebuginfod-dev libdw-dev libelf-dev libglib2.0-dev libiberty-dev libinih-dev libjansson-dev \
	libcurl4-gnutls-dev liblzma-dev libprotobuf-c-dev libseccomp-dev libsystemd-dev \
	libdeflate-dev libmnl-dev protobuf-c-compiler zlib1g-dev esbuild
# redis-tools holds the server too; the redis-server package would also start a service.
PACKAGES_demo := $(PACKAGES_build) procps redis-tools
PACKAGES_languages := binutils cargo default-jdk-headless g++ golang-go libc6-dbg \
	librust-tokio-dev nodejs python3 rustc
# What the server needs. Its own package is only unpacked.
PACKAGES_clickhouse := clickhouse-common curl iproute2 openssl
PACKAGES_test := $(PACKAGES_demo) $(PACKAGES_languages) debuginfod dwz elfutils lld mold musl-tools \
	xz-utils bats bats-assert bats-support chromium groff-base iproute2 jq libcap2-bin mount \
	e2fsprogs netcat-openbsd postgresql-15 babeltrace2 protobuf-compiler systemtap-sdt-dev \
	gunicorn python3-flask python3-psycopg2 $(PACKAGES_clickhouse)
PACKAGES_bench := $(PACKAGES_demo) chromium nodejs jq libbpf-tools linux-perf mount time
PACKAGES_bench-stacks := $(PACKAGES_bench) $(PACKAGES_languages) nginx wrk
PACKAGES_bench-truth := $(PACKAGES_build) default-jdk-headless gdb jq libboost-context-dev \
	libgcrypt20-dev libgmp-dev libisal-dev libjpeg-dev libopenblas-dev libpcre2-dev libsodium-dev \
	libssl-dev libx264-dev libzstd-dev luajit nodejs
PACKAGES_bench-sources := $(PACKAGES_demo) $(PACKAGES_languages) jq
PACKAGES_bench-fleet := $(PACKAGES_demo) $(PACKAGES_clickhouse) jq mount
PACKAGES_bench-incidents := $(PACKAGES_demo) $(PACKAGES_languages) curl gunicorn iproute2 jq mount \
	netcat-openbsd nginx postgresql-15 python3-aiohttp python3-flask python3-psycopg2 sqlite3 \
	apache2-bin haproxy lighttpd mariadb-client-core mariadb-server-core memcached php8.2-fpm starman
PACKAGES_fuzz := $(PACKAGES_build) libclang-rt-dev llvm
PACKAGES_lint := $(PACKAGES_build) clang-format clang-tidy nodejs shellcheck
PACKAGES_deb := $(PACKAGES_build) build-essential debhelper
PACKAGES_test-package := $(PACKAGES_test) $(PACKAGES_deb) git lintian systemd
# The guest runs the host's programs, systemd among them.
PACKAGES_test-vm := $(PACKAGES_test) $(PACKAGES_deb) busybox-static kmod qemu-system-$(MACHINE:x86_64=x86) \
	systemd xz-utils
PACKAGES_ci := $(sort $(PACKAGES_lint) $(PACKAGES_fuzz) $(PACKAGES_test-package) $(PACKAGES_test-vm))

PACKAGE_TARGETS := $(addprefix packages-,build demo test bench bench-stacks bench-truth bench-sources bench-fleet bench-incidents fuzz lint deb test-package test-vm ci)

.PHONY: $(PACKAGE_TARGETS)
$(PACKAGE_TARGETS): packages-%:
	@mk/packages install $(PACKAGES_$*)

# For a target that installs packages and then builds: make must look for the tools afresh.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# Tools are probed, not packages, so that other distributions can build too.
$(LIB_OBJECTS) $(DAEMON_OBJECTS) $(CLI_OBJECTS) $(BPF_OBJECTS): | $(BUILD)/toolchain-found
$(BUILD)/daemon/main.o $(BUILD)/cli/main.o: | $(BUILD)/toolchain-found
$(BUILD)/toolchain-found:
	@{ $(CLANG) --version && $(BPFTOOL) version && $(ESBUILD) --version && \
		pkg-config --exists $(ALL_LIBRARIES) && \
		test -f "$$($(CC) -print-file-name=libiberty.a)" && \
		test -f "$$($(CC) -print-file-name=libZydis.so)" && $(PROTOC_C) --version; } >/dev/null 2>&1 || \
		mk/packages explain $(PACKAGES_build)
	@mkdir -p $(@D) && touch $@
