# The libraries of Open MPI's ABI. They have a folder of their own, which is on no search path, so
# that only redirected programs load them.
set(openmpi_folder lib/weft/openmpi)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${openmpi_folder})

function(add_openmpi_library name file)
    add_library(${name} SHARED ${ARGN})
    compile_as_mpi(${name})
    target_compile_definitions(${name} PRIVATE MPI_ABI)
    # A program's copies of their variables must be able to take the place of their own.
    target_compile_options(${name} PRIVATE -fsemantic-interposition)
    set_target_properties(${name} PROPERTIES
        PREFIX "" OUTPUT_NAME ${file} SUFFIX .so.40 INSTALL_RPATH "$ORIGIN;$ORIGIN/../.."
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${openmpi_folder})
    install(TARGETS ${name} LIBRARY DESTINATION ${openmpi_folder})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS openmpi/*.c)
add_openmpi_library(openmpi libmpi ${sources} ${generated}/openmpi/entries.c
                    ${generated}/openmpi/objects.c $<TARGET_OBJECTS:standard_objects>)
target_link_libraries(openmpi PRIVATE weft Threads::Threads)
target_link_options(openmpi PRIVATE -Wl,--version-script=${generated}/openmpi/hidden.map)
set_property(TARGET openmpi PROPERTY LINK_DEPENDS ${generated}/openmpi/hidden.map)

# One library serves mpif.h and both modules.
file(GLOB sources CONFIGURE_DEPENDS openmpi/fortran/*.c)
add_openmpi_library(openmpi_fortran libmpi_mpifh ${sources} ${generated}/openmpi/fortran.c
                    fortran/callbacks.c fortran/convert.c)
set_target_properties(openmpi_fortran PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(openmpi_fortran PRIVATE weft openmpi)
foreach(name usempi_ignore_tkr usempif08 mpifh-gfortran usempi_ignore_tkr-gfortran
        usempif08-gfortran)
    set(alias ${PROJECT_BINARY_DIR}/${openmpi_folder}/libmpi_${name}.so.40)
    file(CREATE_LINK libmpi_mpifh.so.40 ${alias} SYMBOLIC)
    install(FILES ${alias} DESTINATION ${openmpi_folder})
endforeach()

add_openmpi_library(openmpi_cxx libmpi_cxx openmpi/cxx/objects.c openmpi/cxx/callbacks.c)
set_target_properties(openmpi_cxx PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(openmpi_cxx PRIVATE weft openmpi)

# Stands in for libopen-pal and libopen-rte where they are not installed.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_openmpi_library(openmpi_empty libempty ${CMAKE_CURRENT_BINARY_DIR}/empty.c)

# The generated code is long and only passes arguments on. A sanitizer would also pad the objects,
# whose sizes are part of the ABI.
set_source_files_properties(${generated}/openmpi/entries.c ${generated}/openmpi/objects.c
                            PROPERTIES COMPILE_OPTIONS "-g0;-fno-sanitize=all")
set_source_files_properties(${generated}/openmpi/fortran.c
                            PROPERTIES COMPILE_OPTIONS "-Og;-g0;-fno-sanitize=all")
