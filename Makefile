# A thin front for Meson. Every target first installs what it lacks.
#   make          leaves build/rearview, the parts that it loads, the manual and the examples
#   make install  installs in /usr/local, or in PREFIX; DESTDIR works too. make uninstall undoes it
#   make deb      leaves Debian packages in build/deb
#   make demo     records an example with a latency spike and explains it
#   make test     runs every test; PYTEST_ARGS='-k attach' picks end-to-end tests
#   make test-kernels  runs scenarios on Debian's stock kernels under qemu
#   make bench    measures against the other tools
#   make soak     records a busy server for 15 minutes, and PostgreSQL for 10;
#                 SOAK_ARGS='--minutes 2 -- --calls'
#   make fuzz     fuzzes each parser for a minute; FUZZ_ARGS='--seconds 600 rings perf-data'
#   make check-install  installs from the packages and from git, in scratch folders, and uses both

BUILD ?= build
MESON_OPTIONS ?=
PYTEST_ARGS ?=
SOAK_ARGS ?=
FUZZ_ARGS ?=
# Debian's python3-* packages serve only the system's interpreter, which may not be first on PATH.
PYTHON ?= /usr/bin/python3

.PHONY: all install uninstall deb demo build-tests test test-kernels test-kernels-short bench soak fuzz check-install clean

options = $(MESON_OPTIONS) $(if $(PREFIX),--prefix="$(PREFIX)")
has_tests = $(filter-out [],$(firstword $(file <$(BUILD)/meson-info/intro-tests.json)))

# $(call compile,TESTS,AGAIN): runs Meson if the build is new, if options are given, or for AGAIN.
define compile
@if [ ! -f $(BUILD)/build.ninja ]; then meson setup $(BUILD) -Dtests=$(1) $(options); \
elif [ -n "$(if $(strip $(2)$(options)),yes)" ]; then \
	log=$$(meson setup --reconfigure $(BUILD) -Dtests=$(1) $(options)) || { echo "$$log"; exit 1; }; fi
@ninja -C $(BUILD)
endef

all: src/meson.build
	@tools/install-packages build
	$(call compile,false,$(has_tests))

install: all
	meson install -C $(BUILD) --no-rebuild

uninstall:
	ninja -C $(BUILD) uninstall

deb:
	@tools/install-packages build deb
	@tools/build-deb $(BUILD)/deb

demo: all
	@examples/demo $(BUILD)

# A test may have been added, or its library installed, since Meson last ran.
build-tests: src/meson.build
	@tools/install-packages build test
	$(call compile,true,again)

test: build-tests
	@$(PYTHON) tools/run_tests.py $(BUILD) $(PYTEST_ARGS)

test-kernels: all deb
	@tools/install-packages test kernels
	@tools/cross-aarch64
	@REARVIEW_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/kernels $(PYTEST_ARGS)

test-kernels-short: all
	@tools/install-packages test kernels
	@REARVIEW_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/kernels -m short $(PYTEST_ARGS)

bench: all
	@tools/install-packages bench
	@$(PYTHON) bench/run.py

soak: all
	@ninja -C $(BUILD) tools/soak_server
	@$(PYTHON) tools/soak/soak.py $(BUILD) $(SOAK_ARGS)
	@tools/install-packages bench
	@$(PYTHON) tools/soak/postgres.py $(BUILD)

fuzz: all
	@tools/install-packages test fuzz
	@$(PYTHON) tests/fuzz/run.py $(BUILD) $(FUZZ_ARGS)

check-install:
	@tools/install-packages build test deb install-check
	@MAKEFLAGS= $(PYTHON) -m pytest -q tests/install $(PYTEST_ARGS)

# Meson lists the sources when it runs, and it runs again when this file is newer than the build.
src/meson.build: $(shell find src -type d)
	@touch $@

clean:
	rm -rf $(BUILD) build-fuzz build-sanitize build-aarch64
