# The everyday commands. CMake does the building, and tools/setup installs what is missing.
# `make help` prints the lines that begin with two hashes.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

.PHONY: all configure criu build help demo test install deb installation lint sanitize fuzz minimal conformance ecosystem moves bench clean
.NOTPARALLEL:

all: build

help:
	@sed -n 's/^## //p' Makefile

configure:
	@tools/setup build
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)

## make               builds Weft in ./build, from where it runs as if installed
build: configure
	@cmake --build $(BUILD) -j $(JOBS) --target src/all

# Only migration needs it, so nothing else stops where it cannot be had.
criu:
	@tools/setup-criu $(BUILD)/libexec/weft || echo "setup: going on without CRIU" >&2

## make demo          runs a solver, steers it, records its traffic and maps that onto a network
demo: build
	@PATH="$$(realpath $(BUILD))/bin:$$PATH" examples/demo $(BUILD)/demo

## make test          runs the tests; some of them: CTEST_FLAGS="-R system/"
test: configure criu
	@tools/setup test
	@cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure $(CTEST_FLAGS)

## make install       installs beside the system's MPI, or with PREFIX=DIR in a folder of its own
install: build criu
	@packaging/install $(BUILD) "$(PREFIX:~/%=$(HOME)/%)"

## make deb           builds a Debian package
deb: build
	@packaging/deb $(BUILD)

## make installation  as root, tries the package and a clone on a bare Debian system
installation: deb
	@tools/setup installation
	tests/installation $(BUILD) $(STEPS)

## make lint          checks format, types and layers
lint: build
	@tools/setup lint
	tools/lint $(BUILD)

# The leak checker guesses where glibc keeps dynamic thread-local storage, and crashes when wrong.
## make sanitize      runs the tests under AddressSanitizer and UBSan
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
## make bench         measures Weft against other MPIs
SUITES ?= host tcp model io windows policy batch migration replay placement
bench: build criu
	@tools/setup bench
	@for suite in $(SUITES); do python3 -B bench/$$suite.py --build $(BUILD) || exit; done

## make clean         removes what was built
clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-fuzz $(BUILD)-minimal $(BUILD)-before
