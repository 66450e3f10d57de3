# Each C file here is a libFuzzer target, which `make fuzz` runs briefly. Lines `// sources: ...`
# (from src/) and `// link: ...` name what it needs beside libweft. NAME.dict may hold its tokens,
# and the folder NAME/ its first inputs. Other builds only compile the targets.
set(WEFT_FUZZ_SECONDS 10 CACHE STRING "How long each fuzz target runs")
add_custom_target(fuzzers)

function(read_list source label result)
    file(STRINGS ${source} lines REGEX "^// ${label}:")
    string(REPLACE "// ${label}:" "" lines "${lines}")
    string(REGEX MATCHALL "[^ ;]+" words "${lines}")
    set(${result} ${words} PARENT_SCOPE)
endfunction()

file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(target ${targets})
    get_filename_component(name ${target} NAME_WE)
    read_list(${target} link libraries)
    if(NOT WEFT_SANITIZE MATCHES "fuzzer")
        add_library(fuzz_${name} OBJECT ${target})
        target_link_libraries(fuzz_${name} ${libraries})
        continue()
    endif()

    read_list(${target} sources sources)
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
    add_executable(fuzz_${name} ${target} ${sources})
    target_link_libraries(fuzz_${name} weft ${libraries})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})

    set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}.corpus)
    file(MAKE_DIRECTORY ${corpus})
    file(GLOB dictionary ${name}.dict)
    file(GLOB seeds LIST_DIRECTORIES true ${name})
    list(TRANSFORM dictionary PREPEND -dict=)
    add_test(NAME fuzz/${name} COMMAND fuzz_${name} -max_total_time=${WEFT_FUZZ_SECONDS} -timeout=10
                                       ${dictionary} ${corpus} ${seeds})
    set_tests_properties(fuzz/${name} PROPERTIES LABELS fuzz)
endforeach()
