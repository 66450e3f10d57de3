file(GLOB tables CONFIGURE_DEPENDS api/*)
file(GLOB generator CONFIGURE_DEPENDS generate/*.py fortran/shared.inc)
file(GLOB chapters CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/api api/*.api)
set(generated ${PROJECT_BINARY_DIR}/generated)
list(TRANSFORM chapters REPLACE "(.*)\\.api$" "${generated}/api/\\1.inc" OUTPUT_VARIABLE entries)
list(TRANSFORM chapters REPLACE "(.*)\\.api$" "${generated}/fortran/\\1.c"
     OUTPUT_VARIABLE fortran_entries)
set(type_parts ${generated}/fortran/types.inc ${generated}/fortran/constants.inc)
set(module_parts ${generated}/fortran/mpi.inc ${generated}/fortran/mpi_f08.inc)
set(openmpi_parts constants.h objects.c functions.h entries.c hidden.map fortran.c modules.inc)
list(TRANSFORM openmpi_parts PREPEND ${generated}/openmpi/)
set(headers mpi_constants.h mpi_functions.h mpif.h)
list(TRANSFORM headers PREPEND ${PROJECT_BINARY_DIR}/include/)
add_custom_command(
    OUTPUT generated.stamp
    BYPRODUCTS ${headers} ${entries} ${fortran_entries} ${type_parts} ${module_parts}
               ${generated}/api/meanings.h ${openmpi_parts}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate
            ${CMAKE_CURRENT_SOURCE_DIR}/api ${PROJECT_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch generated.stamp
    DEPENDS ${tables} ${generator}
    COMMENT "Generating MPI's bindings")
add_custom_target(bindings DEPENDS generated.stamp)
configure_file(${PROJECT_SOURCE_DIR}/include/mpi.h ${PROJECT_BINARY_DIR}/include/mpi.h COPYONLY)
install(FILES ${PROJECT_SOURCE_DIR}/include/mpi.h ${headers} DESTINATION include)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/mpi/(fortran/|openmpi/|entry/dialect.c)")

function(compile_as_mpi name)
    add_dependencies(${name} bindings)
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
    target_compile_definitions(${name} PRIVATE WEFT_BUILDING_MPI)
    target_include_directories(${name} PUBLIC ${PROJECT_BINARY_DIR}/include
                                       PRIVATE ${generated})
endfunction()

function(add_mpi_library name version)
    add_library(${name} SHARED entry/dialect.c ${ARGN})
    compile_as_mpi(${name})
    set_target_properties(${name} PROPERTIES SOVERSION ${version})
    target_link_libraries(${name} PRIVATE weft Threads::Threads)
    install(TARGETS ${name} LIBRARY DESTINATION lib)
endfunction()

# Debian's programs ask for MPICH's libraries by other names.
function(add_library_alias alias library)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    file(CREATE_LINK ${library} ${PROJECT_BINARY_DIR}/lib/${alias} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/lib/${alias} DESTINATION lib)
endfunction()

add_mpi_library(mpi 12 ${sources})
add_library_alias(libmpich.so.12 libmpi.so.12)

# Open MPI's library is linked from these objects too.
add_library(standard_objects OBJECT ${sources})
compile_as_mpi(standard_objects)
target_compile_definitions(standard_objects PRIVATE MPI_ABI)
add_mpi_library(mpi_abi 1 $<TARGET_OBJECTS:standard_objects>)
target_compile_definitions(mpi_abi PUBLIC MPI_ABI)

# The Fortran library is written in C, and serves mpif.h with any compiler. A program's common
# blocks must be able to take the place of its own.
file(GLOB sources CONFIGURE_DEPENDS fortran/*.c)
add_library(mpifort SHARED ${sources} ${fortran_entries})
add_dependencies(mpifort bindings)
set_target_properties(mpifort PROPERTIES SOVERSION 12)
target_compile_options(mpifort PRIVATE -fsemantic-interposition)
# The generated glue is long and only passes arguments on, so little of it is worth optimising.
set_source_files_properties(${fortran_entries} PROPERTIES
    COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all" COMPILE_DEFINITIONS WEFT_BUILDING_MPI)
set_property(SOURCE ${generated}/fortran/message.c ${generated}/fortran/request.c
             APPEND PROPERTY COMPILE_OPTIONS -O1)
target_link_libraries(mpifort PUBLIC mpi PRIVATE weft)
install(TARGETS mpifort LIBRARY DESTINATION lib)
add_library_alias(libmpichfort.so.12 libmpifort.so.12)

# The modules are for gfortran, whose array descriptors mpi_f08 reads.
find_program(GFORTRAN gfortran)
if(GFORTRAN)
    set(compile ${GFORTRAN} -I${generated}/fortran -J${PROJECT_BINARY_DIR}/include)
    add_custom_command(
        OUTPUT types.o
        COMMAND ${compile} -O1 -fPIC -c ${CMAKE_CURRENT_SOURCE_DIR}/fortran/types.f90 -o types.o
        DEPENDS fortran/types.f90 ${type_parts})
    add_custom_command(
        OUTPUT modules.stamp
        COMMAND ${compile} -fsyntax-only ${CMAKE_CURRENT_SOURCE_DIR}/fortran/modules.f90
        COMMAND ${CMAKE_COMMAND} -E touch modules.stamp
        DEPENDS fortran/modules.f90 ${CMAKE_CURRENT_BINARY_DIR}/types.o ${module_parts})
    target_sources(mpifort PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/types.o modules.stamp)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/include/ DESTINATION include
            FILES_MATCHING PATTERN *.mod)
else()
    message(WARNING "gfortran is missing, so the modules mpi and mpi_f08 will not be built")
endif()

include(openmpi/libraries.cmake)
