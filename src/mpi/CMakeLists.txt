file(GLOB tables CONFIGURE_DEPENDS api/*)
file(GLOB generator CONFIGURE_DEPENDS generate/*.py)
file(GLOB chapters CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} api/*.api)
list(TRANSFORM chapters REPLACE "(.*)\\.api$" "${PROJECT_BINARY_DIR}/generated/\\1.inc")
set(headers ${PROJECT_BINARY_DIR}/include/mpi_constants.h
            ${PROJECT_BINARY_DIR}/include/mpi_functions.h)
add_custom_command(
    OUTPUT generated.stamp
    BYPRODUCTS ${headers} ${chapters}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate
            ${CMAKE_CURRENT_SOURCE_DIR}/api ${PROJECT_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E touch generated.stamp
    DEPENDS ${tables} ${generator}
    COMMENT "Generating MPI's bindings")
add_custom_target(bindings DEPENDS generated.stamp)
configure_file(${PROJECT_SOURCE_DIR}/include/mpi.h ${PROJECT_BINARY_DIR}/include/mpi.h COPYONLY)
install(FILES ${PROJECT_SOURCE_DIR}/include/mpi.h ${headers} DESTINATION include)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/mpi/fortran/")

function(add_mpi_library name version)
    add_library(${name} SHARED ${sources})
    add_dependencies(${name} bindings)
    set_target_properties(${name} PROPERTIES SOVERSION ${version} C_VISIBILITY_PRESET hidden)
    target_compile_definitions(${name} PRIVATE WEFT_BUILDING_MPI)
    target_include_directories(${name} PUBLIC ${PROJECT_BINARY_DIR}/include
                                       PRIVATE ${PROJECT_BINARY_DIR}/generated)
    target_link_libraries(${name} PRIVATE weft Threads::Threads)
    install(TARGETS ${name} LIBRARY DESTINATION lib)
endfunction()

# Debian's programs ask for MPICH's libraries by other names.
function(add_library_alias alias library)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    file(CREATE_LINK ${library} ${PROJECT_BINARY_DIR}/lib/${alias} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/lib/${alias} DESTINATION lib)
endfunction()

add_mpi_library(mpi 12)
add_library_alias(libmpich.so.12 libmpi.so.12)
