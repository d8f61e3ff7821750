# `make deb` builds the Debian package. debhelper writes among the sources, so it gets a copy, whose
# objects are kept from one run to the next.

DEBIAN_MACHINE := $(shell dpkg --print-architecture 2>/dev/null)
DEB := $(BUILD)/deb/dial9_$(VERSION)_$(DEBIAN_MACHINE).deb
DEB_SOURCE := $(BUILD)/deb/source
DEB_INPUTS := Makefile bpf cli daemon debian docs lib mk systemd tests $(wildcard README.md completion)

.PHONY: deb
deb: packages-deb
	@$(MAKE) -s $(DEB)
	@echo "Built $(DEB)"

$(DEB): $(shell find $(filter-out tests,$(DEB_INPUTS)))
	mkdir -p $(DEB_SOURCE)
	rm -rf $(addprefix $(DEB_SOURCE)/,$(DEB_INPUTS))
	cp -r --preserve=mode,timestamps $(DEB_INPUTS) $(DEB_SOURCE)
	cd $(DEB_SOURCE) && env -u BUILD MAKEFLAGS=-s \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean
