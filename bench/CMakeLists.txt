# The benchmarks build their own programs for each MPI. These objects only let the compiler's
# warnings and the linter see the sources.
file(GLOB sources CONFIGURE_DEPENDS programs/*.c programs/calls/*.c ../examples/*.c)
add_library(programs OBJECT ${sources})
target_link_libraries(programs mpi)
add_dependencies(programs bindings)
