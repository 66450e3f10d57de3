# What Weft needs of the system, and the least version of each. docs/installing.md and the Spack
# recipe say the same.
include(CheckCSourceCompiles)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
    message(FATAL_ERROR "Weft needs gcc 8 or later, and this is ${CMAKE_C_COMPILER_VERSION}. "
                        "Remove the build folder, and name another: CC=gcc-12 make")
endif()
check_c_source_compiles("
    #include <features.h>
    _Static_assert(__GLIBC_PREREQ(2, 28), \"\");
    int main(void) { return 0; }" HAS_GLIBC_2_28)
if(NOT HAS_GLIBC_2_28)
    message(FATAL_ERROR "Weft needs glibc 2.28 or later")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Python3 3.6 REQUIRED COMPONENTS Interpreter)

pkg_check_modules(JANSSON IMPORTED_TARGET jansson>=2.13)
if(NOT JANSSON_FOUND)
    message(FATAL_ERROR "Weft needs Jansson 2.13 or later, with its headers. To get it without "
                        "root, see \"Without root\" in docs/installing.md")
endif()

# Each other library costs only its feature. NAME_FOUND says whether it is used; if not, the code
# sees WEFT_WITHOUT_NAME.
set(WEFT_WITHOUT "" CACHE STRING "Optional libraries to leave out, such as 'scotch libfabric'")
string(TOUPPER "${WEFT_WITHOUT}" unwanted)
string(REGEX MATCHALL "[^ ,;]+" unwanted "${unwanted}")

macro(optional_library name wanted loss)
    if(NOT ${name}_FOUND OR ${name} IN_LIST unwanted)
        set(${name}_FOUND FALSE)
        add_compile_definitions(WEFT_WITHOUT_${name})
        message(WARNING "Without ${wanted}: ${loss}")
    endif()
    list(REMOVE_ITEM unwanted ${name})
endmacro()

pkg_check_modules(HWLOC IMPORTED_TARGET hwloc>=2.2)
optional_library(HWLOC "hwloc 2.2 or later"
                 "mpiexec binds no ranks, and collectives know no levels within a host")

pkg_check_modules(LIBFABRIC IMPORTED_TARGET libfabric>=1.9)
optional_library(LIBFABRIC "libfabric 1.9 or later" "every network is used through TCP")

pkg_check_modules(LZ4 IMPORTED_TARGET liblz4>=1.8)
optional_library(LZ4 "LZ4 1.8 or later" "there is no filter `compress`")

pkg_check_modules(YAML IMPORTED_TARGET yaml-0.1)
optional_library(YAML "libyaml" "YAML files are not read")

find_package(ZLIB QUIET)
optional_library(ZLIB "zlib" "gzipped job logs are not read")

# Sets NAME_FOUND if a header in NAME_INCLUDE_DIR says `#define MACRO N`, with N at least `least`.
function(check_header_version name header macro least)
    set(${name}_FOUND FALSE PARENT_SCOPE)
    if(EXISTS ${${name}_INCLUDE_DIR}/${header})
        file(STRINGS ${${name}_INCLUDE_DIR}/${header} line REGEX "^#define +${macro} ")
        string(REGEX MATCH "[0-9]+" version "${line}")
        if(version GREATER_EQUAL least)
            set(${name}_FOUND TRUE PARENT_SCOPE)
        endif()
    endif()
endfunction()

# Only its header is used.
find_path(XXHASH_INCLUDE_DIR xxhash.h)
check_header_version(XXHASH xxhash.h XXH_VERSION_MINOR 8)
optional_library(XXHASH "xxHash 0.8 or later" "checksums are slower")

# Early releases of PMIx 3 have no pkg-config file, and no release of Scotch has.
pkg_check_modules(PMIX_HINT QUIET pmix)
find_path(PMIX_INCLUDE_DIR pmix.h HINTS ${PMIX_HINT_INCLUDE_DIRS})
find_library(PMIX_LIBRARY pmix HINTS ${PMIX_HINT_LIBRARY_DIRS})
check_header_version(PMIX pmix_version.h PMIX_VERSION_MAJOR 3)
if(NOT PMIX_LIBRARY)
    set(PMIX_FOUND FALSE)
endif()
optional_library(PMIX "PMIx 3 or later" "jobs do not start under a PMIx launcher")

find_path(SCOTCH_INCLUDE_DIR scotch.h PATH_SUFFIXES scotch)
find_library(SCOTCH_LIBRARY scotch)
find_library(SCOTCH_ERRORS scotcherr)
check_header_version(SCOTCH scotch.h SCOTCH_VERSION 6)
if(SCOTCH_FOUND)
    file(STRINGS ${SCOTCH_INCLUDE_DIR}/scotch.h has_targets_from_graphs REGEX "SCOTCH_archBuild2")
    if(NOT has_targets_from_graphs OR NOT SCOTCH_LIBRARY OR NOT SCOTCH_ERRORS)
        set(SCOTCH_FOUND FALSE)
    endif()
endif()
optional_library(SCOTCH "Scotch 6.0.9 or later" "rank orders are only refined from the given one")

if(unwanted)
    message(FATAL_ERROR "WEFT_WITHOUT: ${unwanted} is not one of hwloc, libfabric, lz4, pmix, "
                        "scotch, xxhash, yaml and zlib")
endif()
