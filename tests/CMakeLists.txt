# unit/    C programs that call one part directly
# mpi/     MPI programs; a line `// ranks: 1 2 4` in each gives the job sizes to run, and each line
#          `// env: NAME=VALUE ...` adds a further run of them all with those settings
# system/  pytest files that drive the commands as a user would
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include_directories(.)

file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(unit_${name} ${source})
    target_link_libraries(unit_${name} weft m)
    add_test(NAME unit/${name} COMMAND unit_${name})
    set_tests_properties(unit/${name} PROPERTIES TIMEOUT 120 LABELS unit)
endforeach()

# The tests that have threads of their own, or work for the library's, get the label `threaded`. The
# target of that name builds what they need, for `make races`.
set(threaded "thread|^(communicators|dynamic|steering|switch_storm|transport|windows)$")
add_custom_target(threaded)
foreach(target mpiexec weft_command loadable_ofi loadable_lz4 loadable_map)
    if(TARGET ${target})
        add_dependencies(threaded ${target})
    endif()
endforeach()

function(add_mpi_test name sizes settings)
    separate_arguments(environment UNIX_COMMAND "${settings}")
    foreach(size ${sizes})
        string(JOIN "/" test mpi ${name} ${size} ${environment})
        add_test(NAME ${test} COMMAND mpiexec -n ${size} $<TARGET_FILE:mpi_${name}>)
        set_tests_properties(${test} PROPERTIES TIMEOUT 120 LABELS mpi ENVIRONMENT "${environment}")
        if(name MATCHES "${threaded}")
            set_property(TEST ${test} APPEND PROPERTY LABELS threaded)
            add_dependencies(threaded mpi_${name})
        endif()
    endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS mpi/*.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    add_executable(mpi_${name} ${source})
    target_link_libraries(mpi_${name} mpi weft Threads::Threads m)
    file(STRINGS ${source} sizes REGEX "^// ranks:")
    string(REGEX MATCHALL "[0-9]+" sizes "${sizes}")
    add_mpi_test(${name} "${sizes}" "")
    file(STRINGS ${source} variants REGEX "^// env:")
    foreach(variant ${variants})
        string(REPLACE "// env:" "" variant "${variant}")
        add_mpi_test(${name} "${sizes}" "${variant}")
    endforeach()
endforeach()

find_program(PYTEST NAMES pytest-3.12 pytest-3.11 pytest-3 pytest)
set(settings WEFT_TEST_BUILD=${PROJECT_BINARY_DIR} WEFT_TEST_SANITIZE=${WEFT_SANITIZE}
             WEFT_TEST_EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR})
file(GLOB sources CONFIGURE_DEPENDS system/test_*.py)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "^test_" "" name ${name})
    add_test(NAME system/${name} COMMAND ${PYTEST} -q ${source})
    set_tests_properties(system/${name} PROPERTIES TIMEOUT 400 LABELS system ENVIRONMENT "${settings}")
endforeach()
# Its hundreds of ranks would keep any other test's from running for seconds.
set_property(TEST system/memory PROPERTY RUN_SERIAL ON)
set_property(TEST system/steering APPEND PROPERTY LABELS threaded)

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
    get_filename_component(folder ${part} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
