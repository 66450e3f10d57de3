# The everyday commands. CMake does the building, and tools/setup installs what is missing.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

.PHONY: all configure criu build demo test install lint sanitize fuzz minimal conformance ecosystem moves bench clean
.NOTPARALLEL:

all: build

configure:
	@tools/setup build
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)

# What `make install` installs.
build: configure
	@cmake --build $(BUILD) -j $(JOBS) --target src/all

# Only migration needs it, so nothing else stops where it cannot be had.
criu:
	@tools/setup-criu $(BUILD)/libexec/weft || echo "setup: going on without CRIU" >&2

demo: build
	$(BUILD)/bin/mpicc -O2 examples/halo.c -o $(BUILD)/halo -lm
	$(BUILD)/bin/mpiexec -n 4 $(BUILD)/halo

test: configure criu
	@tools/setup test
	@cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure $(CTEST_FLAGS)

install: build criu
	cmake --install $(BUILD) --prefix "$(PREFIX:~/%=$(HOME)/%)"

lint: build
	@tools/setup lint
	tools/lint $(BUILD)

# The leak checker guesses where glibc keeps dynamic thread-local storage, and crashes when wrong.
sanitize: export ASAN_OPTIONS = intercept_tls_get_addr=0
sanitize:
	$(MAKE) test BUILD=$(BUILD)-asan CMAKE_FLAGS="$(CMAKE_FLAGS) -DWEFT_SANITIZE=address,undefined"

fuzz:
	@tools/setup lint
	$(MAKE) configure BUILD=$(BUILD)-fuzz CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_C_COMPILER=clang \
	    -DWEFT_SANITIZE=fuzzer-no-link,address,undefined"
	@cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzzers
	ctest --test-dir $(BUILD)-fuzz -j $(JOBS) --output-on-failure -L fuzz

# A build with shared memory alone. To be quick it is not optimised, which misleads some warnings.
minimal:
	$(MAKE) configure BUILD=$(BUILD)-minimal CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_BUILD_TYPE=Plain -DWEFT_WERROR=OFF \
	    -DWEFT_MODULES='transport=shm reliability=none filter=none'"
	@cmake --build $(BUILD)-minimal -j $(JOBS) --target mpiexec weft_command mpi_messages
	tests/minimal $(BUILD)-minimal

conformance: build
	@tools/setup conformance
	python3 -B tests/conformance/run.py --build $(BUILD) $(CONFORMANCE_FLAGS)

# Programs that others built for MPICH. To run some: make ecosystem PARTS="hdf5 scalapack/xdlu"
ecosystem: build
	@tools/setup ecosystem
	python3 -B tests/ecosystem/run.py --build $(BUILD) $(ECOSYSTEM_FLAGS) $(PARTS)

# The long form of the test that moves ranks at random.
moves: build criu
	@tools/setup test
	WEFT_TEST_MOVES=50 WEFT_TEST_BUILD=$(BUILD) pytest-3 -p no:cacheprovider \
	    tests/system/test_migration.py::test_random_moves

# Each suite is a script in bench/, and can be run alone: make bench SUITES=host
SUITES ?= host tcp model io windows policy batch migration replay placement
bench: build criu
	@tools/setup bench
	@for suite in $(SUITES); do python3 -B bench/$$suite.py --build $(BUILD) || exit; done

clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-fuzz $(BUILD)-minimal $(BUILD)-before
