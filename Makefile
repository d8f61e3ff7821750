# `make` builds build/dial9d and build/dial9ctl. The other targets are in mk/.

VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
CFLAGS ?= -O2 -g

# Such as x86_64-linux-gnu. The first word names the folders in lib/arch/ and bpf/arch/.
MULTIARCH := $(shell $(CC) -print-multiarch 2>/dev/null)
MACHINE := $(or $(firstword $(subst -, ,$(MULTIARCH))),$(shell uname -m))

# Otherwise dial9ctl, perf and gdb would ask a server for debug files in the midst of a test.
unexport DEBUGINFOD_URLS

DAEMON_LIBRARIES := glib-2.0 jansson zlib libbpf libelf libdw libsystemd inih libseccomp liblzma
DAEMON_LIBRARIES += libmnl libdeflate
CLI_LIBRARIES := glib-2.0 jansson zlib libbpf libelf libdw inih liblzma libdebuginfod
CLI_LIBRARIES += libdeflate libcurl libprotobuf-c
ALL_LIBRARIES := $(sort $(DAEMON_LIBRARIES) $(CLI_LIBRARIES))

# Expanded when a recipe runs, so that `make test` can install the packages first.
library_cflags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(1)))
library_ldflags = -Wl,--as-needed $(shell pkg-config --libs $(1)) -liberty -lZydis -lm

WARNINGS := -Wall -Wextra -Wno-missing-field-initializers -Wshadow -Wformat=2 -Wmissing-prototypes $(if $(WERROR),-Werror)
SOURCE_FLAGS = -std=gnu17 -D_GNU_SOURCE -DDIAL9_VERSION='"$(VERSION)"' -I. -isystem $(BUILD) \
	$(call library_cflags,$(ALL_LIBRARIES))
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -DBPF_FOR_$(MACHINE) -I. -idirafter /usr/include/$(or $(MULTIARCH),$(MACHINE)-linux-gnu)

sources = $(sort $(shell find $(1) -name '*.c' \( ! -path '*/arch/*/*' -o -path '*/arch/$(MACHINE)/*' \)))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
LIB_OBJECTS := $(call objects,$(call sources,lib))
DAEMON_OBJECTS := $(call objects,$(filter-out daemon/main.c,$(call sources,daemon)))
CLI_OBJECTS := $(call objects,$(filter-out cli/main.c,$(call sources,cli)))
BPF_OBJECTS := $(call objects,$(call sources,bpf))
SKELETON := $(BUILD)/recorder.skel.h

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/dial9d $(BUILD)/dial9ctl

clean:
	rm -rf $(BUILD)

$(BUILD)/dial9d: $(BUILD)/daemon/main.o $(BUILD)/daemon.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call library_ldflags,$(DAEMON_LIBRARIES))

$(BUILD)/dial9ctl: $(BUILD)/cli/main.o $(BUILD)/cli.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call library_ldflags,$(CLI_LIBRARIES))

$(BUILD)/lib.a: $(LIB_OBJECTS)
$(BUILD)/daemon.a: $(DAEMON_OBJECTS)
$(BUILD)/cli.a: $(CLI_OBJECTS)
$(BUILD)/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.o: bpf/%.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -Wall -Wextra -Wno-unused-parameter $(if $(WERROR),-Werror) -MD -MP -c -o $@ $<

$(BUILD)/recorder.bpf.o: $(BPF_OBJECTS)
	$(BPFTOOL) gen object $@ $^

$(SKELETON): $(BUILD)/recorder.bpf.o
	$(BPFTOOL) gen skeleton $< name recorder > $@

$(filter $(addprefix $(BUILD)/daemon/,capture.o kernel/% stream/% targets/% sources/%),$(DAEMON_OBJECTS)): | $(SKELETON)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(addprefix $(BUILD)/,bpf cli daemon lib tests) -name '*.d' 2>/dev/null)
