# Programs that the system tests need before, or without, an MPI library.
add_executable(system_boot programs/boot.c)
target_link_libraries(system_boot weft)
