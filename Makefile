# A thin front for Meson. Every target first installs what it lacks.
#   make         leaves build/rearview
#   make demo    records an example with a latency spike and explains it
#   make test    runs every test; PYTEST_ARGS='-k attach' picks end-to-end tests
#   make bench   measures against the other tools
#   make soak    records a busy server for 15 minutes; SOAK_ARGS='--minutes 2 -- --calls'

BUILD ?= build
MESON_OPTIONS ?=
PYTEST_ARGS ?=
SOAK_ARGS ?=
# Debian's python3-* packages serve only the system's interpreter, which may not be first on PATH.
PYTHON ?= /usr/bin/python3

.PHONY: all demo test bench soak install clean

# Meson is run again when options are given, and when a test may have been added or its library
# installed since the last time.
define compile
@if [ ! -f $(BUILD)/build.ninja ]; then meson setup $(BUILD) $(MESON_OPTIONS); \
elif [ -n "$(1)$(MESON_OPTIONS)" ]; then \
	log=$$(meson setup --reconfigure $(BUILD) $(MESON_OPTIONS)) || { echo "$$log"; exit 1; }; fi
@ninja -C $(BUILD) $(2)
endef

all:
	@tools/install-packages build
	$(call compile,,rearview parts runtime/calls/librearview-calls.so spiky game_loop gpu_driver)

demo: all
	@examples/demo $(BUILD)

test:
	@tools/install-packages build test
	$(call compile,again,)
	@$(PYTHON) tools/run_tests.py $(BUILD) $(PYTEST_ARGS)

bench: all
	@tools/install-packages bench
	@$(PYTHON) bench/run.py

soak: all
	$(call compile,,soak_server)
	@$(PYTHON) tools/soak/soak.py $(BUILD) $(SOAK_ARGS)

install: all
	meson install -C $(BUILD)

clean:
	rm -rf $(BUILD) build-sanitize build-aarch64
