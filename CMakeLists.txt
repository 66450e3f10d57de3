cmake_minimum_required(VERSION 3.20)
project(weft VERSION 0.1.0 LANGUAGES C)

set(WEFT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(WEFT_WERROR "Treat warnings as errors" OFF)
option(WEFT_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installed one, so both run the same way from any folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for libraries that are not the system's

add_compile_definitions(_GNU_SOURCE WEFT_VERSION="${PROJECT_VERSION}")
# Programs need -fPIC too: otherwise they get copies of libweft's variables, which it never sees.
add_compile_options(-Wall -Wextra -fPIC -fno-plt -fno-semantic-interposition)
# A module that needs and provides nothing leaves those out, which clang and gcc 8 warn of.
if(CMAKE_C_COMPILER_ID STREQUAL "Clang" OR CMAKE_C_COMPILER_VERSION VERSION_LESS 12)
    add_compile_options(-Wno-missing-field-initializers)
endif()
# Older releases of gcc take every bounded copy of a string for a mistake.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 12)
    add_compile_options(-Wno-stringop-truncation -Wno-format-truncation)
endif()
if(WEFT_WERROR)
    add_compile_options(-Werror)
endif()
if(WEFT_SANITIZE)
    add_compile_options(-O1 -fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()
# gcc warns that ThreadSanitizer ignores fences. Weft's order memory between processes, where it
# sees nothing anyway.
if(WEFT_SANITIZE MATCHES "thread")
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
endif()

# What tools/setup-user has fetched.
if(IS_DIRECTORY "$ENV{WEFT_PACKAGES}")
    list(APPEND CMAKE_PREFIX_PATH $ENV{WEFT_PACKAGES})
endif()
include(src/requirements.cmake)

# Before glibc 2.34, these parts of the C library are files of their own.
link_libraries(Threads::Threads ${CMAKE_DL_LIBS} rt)
include_directories(src include)
add_subdirectory(src)
add_subdirectory(packaging)
if(WEFT_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
