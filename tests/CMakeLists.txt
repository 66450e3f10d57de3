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

function(add_mpi_test name sizes settings)
    separate_arguments(environment UNIX_COMMAND "${settings}")
    foreach(size ${sizes})
        string(JOIN "/" test mpi ${name} ${size} ${environment})
        add_test(NAME ${test}
                 COMMAND ${PROJECT_BINARY_DIR}/bin/mpiexec -n ${size} $<TARGET_FILE:mpi_${name}>)
        set_tests_properties(${test} PROPERTIES TIMEOUT 120 LABELS mpi ENVIRONMENT "${environment}")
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

find_program(PYTEST NAMES pytest-3 pytest)
file(GLOB sources CONFIGURE_DEPENDS system/test_*.py)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "^test_" "" name ${name})
    add_test(NAME system/${name} COMMAND ${PYTEST} -q ${source})
    set_tests_properties(system/${name} PROPERTIES
        TIMEOUT 400 LABELS system
        ENVIRONMENT "WEFT_TEST_BUILD=${PROJECT_BINARY_DIR};WEFT_TEST_SANITIZE=${WEFT_SANITIZE}")
endforeach()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
    get_filename_component(folder ${part} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
