file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/launch/proxy/|/loadable/")
add_executable(mpiexec ${sources})
target_link_libraries(mpiexec PRIVATE weft Threads::Threads)
add_dependencies(mpiexec redirect)
if(TARGET loadable_hwloc)
    add_dependencies(mpiexec loadable_hwloc)
endif()
add_program_aliases(mpiexec mpirun)
configure_file(scripts/rsh ${PROJECT_BINARY_DIR}/libexec/weft/rsh COPYONLY)
install(TARGETS mpiexec RUNTIME DESTINATION bin)
install(PROGRAMS scripts/rsh DESTINATION libexec/weft)

# These are there if `make criu` has put them there.
install(PROGRAMS ${PROJECT_BINARY_DIR}/libexec/weft/criu DESTINATION libexec/weft OPTIONAL)
install(DIRECTORY ${PROJECT_BINARY_DIR}/libexec/weft/criu.d DESTINATION libexec/weft
        USE_SOURCE_PERMISSIONS OPTIONAL)
