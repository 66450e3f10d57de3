# The everyday commands. CMake does the building, and tools/setup installs what is missing.
# `make help` prints the lines that begin with two hashes.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CMAKE ?= cmake
CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weft

# What tools/setup fetches for a user without root. An installed Weft goes on using it.
export WEFT_PACKAGES ?= $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/weft/packages
export PATH := $(WEFT_PACKAGES)/tools:$(PATH)
export PKG_CONFIG_PATH := $(PKG_CONFIG_PATH:%=%:)$(WEFT_PACKAGES)/lib/pkgconfig
export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)

.PHONY: all configure criu build help demo test install deb installation lint sanitize fuzz races clang aarch64 oldest oldest-quick dist bare libfabric2 minimal conformance ecosystem maps moves bench clean
.NOTPARALLEL:

all: build

help:
	@sed -n 's/^## //p' Makefile

configure:
	@tools/setup build
	@$(CMAKE) -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

## make               builds Weft in ./build, from where it runs as if installed
build: configure
	@if [ -f $(BUILD)/build.ninja ]; then cmake --build $(BUILD) -j $(JOBS) --target src/all; \
	else $(MAKE) --no-print-directory -C $(BUILD)/src -j $(JOBS); fi

# Only migration needs it, so nothing else stops where it cannot be had.
## make criu          puts CRIU, which moves ranks, in the build's tree
criu:
	@tools/setup-criu $(BUILD)/libexec/weft || echo "setup: going on without CRIU" >&2

## make demo          runs a solver, steers it, records its traffic and maps that onto a network
demo: build
	@PATH="$$(realpath $(BUILD))/bin:$$PATH" examples/demo $(BUILD)/demo

## make test          runs the tests; some of them: CTEST_FLAGS="-R system/"
# Configuring looks for pytest, so it comes after the set-up.
test:
	@tools/setup build test
	@$(MAKE) --no-print-directory configure criu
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

## make fuzz          runs each parser and frame handler under libFuzzer, briefly
fuzz:
	@tools/setup lint
	$(MAKE) configure BUILD=$(BUILD)-fuzz CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_C_COMPILER=clang \
	    -DWEFT_SANITIZE=fuzzer-no-link,address,undefined"
	@cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzzers
	ctest --test-dir $(BUILD)-fuzz -j $(JOBS) --output-on-failure -L fuzz

## make races         runs the threaded tests under ThreadSanitizer
# Older ones cannot cope with the randomness of newer kernels' addresses.
races: export TSAN_OPTIONS = halt_on_error=1
races:
	@tools/setup build test
	setarch -R $(MAKE) configure BUILD=$(BUILD)-tsan CMAKE_FLAGS="$(CMAKE_FLAGS) -DWEFT_SANITIZE=thread"
	@setarch -R cmake --build $(BUILD)-tsan -j $(JOBS) --target threaded
	setarch -R ctest --test-dir $(BUILD)-tsan -j $(JOBS) --output-on-failure -L threaded $(CTEST_FLAGS)

## make clang         builds with clang, and runs the tests in C
clang:
	@tools/setup lint
	$(MAKE) test BUILD=$(BUILD)-clang CTEST_FLAGS="-L 'unit|mpi' $(CTEST_FLAGS)" \
	    CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_C_COMPILER=clang -DWEFT_WERROR=ON"

# Most other system tests start Weft from native programs, or need many hosts.
EMULATED = unit/|network/|mpi/|system/(collectives|errors|fabric|fortran|model|placement|replay)
SYSROOT = $(CACHE)/aarch64/root
## make aarch64       cross-builds, and runs the tests for one host under qemu
aarch64: export CMAKE_TOOLCHAIN_FILE = $(CURDIR)/tests/aarch64/toolchain.cmake
aarch64: export QEMU_LD_PREFIX = $(SYSROOT)
aarch64: export QEMU_SET_ENV = LD_PRELOAD=$(abspath $(BUILD))-aarch64/lib/libfollow.so
aarch64: export WEFT_CC = aarch64-linux-gnu-gcc
aarch64: export WEFT_FC = aarch64-linux-gnu-gfortran
aarch64:
	@tools/setup aarch64
	@. /etc/os-release && tools/unpack $(dir $(SYSROOT)) "$$VERSION_CODENAME" arm64 \
	    libc6-dev libgfortran5 $$(grep -e '-dev$$' tools/packages/build.txt)
	$(MAKE) test BUILD=$(BUILD)-aarch64 CTEST_FLAGS="-R '$(EMULATED)' $(CTEST_FLAGS)" \
	    CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_SYSROOT=$(SYSROOT) -DWEFT_WERROR=ON"

OLDEST = $(CACHE)/oldest
OLDEST_MAKE = @$(MAKE) --no-print-directory CMAKE=$(OLDEST)/conda/bin/cmake \
    CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_TOOLCHAIN_FILE=tests/oldest.cmake -DWEFT_OLDEST=$(OLDEST) $(1)"
## make oldest        builds and tests with gcc 8, glibc 2.28 and old libraries
oldest: export WEFT_TEST_OLDEST = 1
oldest: export WEFT_CC = $(OLDEST)/bin/gcc -idirafter $(OLDEST)/conda/include
oldest: export WEFT_FC = $(OLDEST)/bin/gfortran
oldest:
	@tools/setup-oldest $(OLDEST)
	+$(call OLDEST_MAKE) test BUILD=$(BUILD)-oldest

## make oldest-quick  only compiles with those, unoptimised, and runs one job
oldest-quick:
	@tools/setup-oldest $(OLDEST)
	+$(call OLDEST_MAKE,-DCMAKE_BUILD_TYPE=Plain -DWEFT_WERROR=OFF) build BUILD=$(BUILD)-oldest-quick
	$(BUILD)-oldest-quick/bin/weft doctor

## make dist          builds an archive that runs wherever it is unpacked, from glibc 2.28 on
dist:
	@tools/setup-oldest $(OLDEST)
	+$(call OLDEST_MAKE) build BUILD=$(BUILD)-oldest
	@packaging/dist $(BUILD)-oldest $(OLDEST)
	@tests/archive "$$(ls -t $(BUILD)-oldest/weft-*.tar.gz | head -1)" >/dev/null

## make bare          builds and tries Weft without any optional library
bare:
	$(MAKE) configure BUILD=$(BUILD)-bare CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_BUILD_TYPE=Plain -DWEFT_WERROR=OFF \
	    -DWEFT_WITHOUT='hwloc libfabric lz4 pmix scotch xxhash yaml zlib'"
	@cmake --build $(BUILD)-bare -j $(JOBS) --target src/all mpi_messages
	tests/bare $(BUILD)-bare

## make libfabric2    runs the tests of ofi on conda-forge's libfabric 2
libfabric2:
	@[ -d $(CACHE)/libfabric2 ] || micromamba create -qy -p $(CACHE)/libfabric2 \
	    --override-channels -c conda-forge 'libfabric=2'
	LD_LIBRARY_PATH=$(CACHE)/libfabric2/lib $(MAKE) test CTEST_FLAGS="-R 'ofi|adapters|stopped' $(CTEST_FLAGS)"

# To be quick this build is not optimised, which misleads some warnings.
## make minimal       builds and tests Weft with shared memory alone
minimal:
	$(MAKE) configure BUILD=$(BUILD)-minimal CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_BUILD_TYPE=Plain -DWEFT_WERROR=OFF \
	    -DWEFT_MODULES='transport=shm reliability=none filter=none reduce=direct'"
	@cmake --build $(BUILD)-minimal -j $(JOBS) --target mpiexec weft_command mpi_messages
	tests/minimal $(BUILD)-minimal

## make conformance   runs MPICH's test suite
conformance: build
	@tools/setup conformance
	python3 -B tests/conformance/run.py --build $(BUILD) $(CONFORMANCE_FLAGS)

## make ecosystem     runs programs that others built; some of them: PARTS=hdf5
ecosystem: build
	@tools/setup ecosystem
	python3 -B tests/ecosystem/run.py --build $(BUILD) $(ECOSYSTEM_FLAGS) $(PARTS)

## make maps          compares mpiexec's maps with those of the real launchers that are installed
maps: build
	python3 -B tests/maps/compare.py --build $(BUILD) $(MAPS_FLAGS)

## make moves         as root, moves ranks at random under checked traffic
moves: build criu
	@tools/setup test
	WEFT_TEST_MOVES=50 WEFT_TEST_BUILD=$(BUILD) pytest-3 -p no:cacheprovider \
	    tests/system/test_migration.py::test_random_moves

# Each suite is a script in bench/, and can be run alone: make bench SUITES=host
## make bench         measures Weft against other MPIs
SUITES ?= host offsets application instructions tcp model io policy batch migration replay placement
bench: build criu
	@tools/setup bench
	@for suite in $(SUITES); do python3 -B bench/$$suite.py --build $(BUILD) || exit; done

## make clean         removes what was built
clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-fuzz $(BUILD)-tsan $(BUILD)-clang $(BUILD)-aarch64 $(BUILD)-minimal $(BUILD)-before $(BUILD)-oldest $(BUILD)-oldest-quick $(BUILD)-bare
