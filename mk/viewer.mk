# Embeds the viewer's pages in dial9ctl, with esbuild. Node.js serves only to lint and test them.

ESBUILD ?= esbuild
PAGE_SOURCES := cli/page/web
PAGE_FILES := style.css timeline_page.html timeline_page.js flame_page.html flame_page.js

# The bytes of standard input and a final zero, as the members of a C array.
AS_C_BYTES := { od -An -v -tu1 | sed 's/[0-9]\+/&,/g' && echo 0; }

$(BUILD)/cli/page/page.o: $(PAGE_FILES:%=$(BUILD)/viewer/%.inc)

$(BUILD)/viewer/%.js.inc: $(wildcard $(PAGE_SOURCES)/*.js) | $(BUILD)/toolchain-found
	@mkdir -p $(@D)
	$(ESBUILD) --bundle --format=esm --log-level=warning --outfile=$(@D)/$*.js $(PAGE_SOURCES)/$*.js
	$(AS_C_BYTES) <$(@D)/$*.js >$@

$(BUILD)/viewer/%.html.inc: $(PAGE_SOURCES)/%.html
	@mkdir -p $(@D)
	$(AS_C_BYTES) <$< >$@

$(BUILD)/viewer/style.css.inc: $(sort $(wildcard $(PAGE_SOURCES)/*.css))
	@mkdir -p $(@D)
	cat $^ | $(AS_C_BYTES) >$@

.PHONY: node-tools
node-tools: node_modules/.package-lock.json

# Debian packages npm apart, but other builds of Node.js include it and conflict with that package.
node_modules/.package-lock.json: package-lock.json
	@command -v npm >/dev/null || mk/packages install npm
	npm ci --silent

lint-eslint: node-tools
	@node_modules/.bin/eslint --max-warnings 0 .

lint-tsc: node-tools
	@node_modules/.bin/tsc
