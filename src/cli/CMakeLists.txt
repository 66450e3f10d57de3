pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c)
add_executable(weft_command ${sources})
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft PkgConfig::JANSSON m)

install(TARGETS weft_command RUNTIME DESTINATION bin)

pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc)
file(GLOB sources CONFIGURE_DEPENDS mpiexec/*.c)
add_executable(mpiexec ${sources} install.c)
target_link_libraries(mpiexec PRIVATE weft PkgConfig::HWLOC Threads::Threads)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(CREATE_LINK mpiexec ${PROJECT_BINARY_DIR}/bin/mpirun SYMBOLIC)
configure_file(scripts/rsh ${PROJECT_BINARY_DIR}/libexec/weft/rsh COPYONLY)
install(TARGETS mpiexec RUNTIME DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/bin/mpirun DESTINATION bin)
install(PROGRAMS scripts/rsh DESTINATION libexec/weft)

# Loaded into every process of a job, before any C library or sanitizer.
add_library(redirect MODULE redirect/audit.c)
set_target_properties(redirect PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
target_compile_options(redirect PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(redirect PRIVATE -nostdlib -fno-sanitize=all -Wl,--no-undefined)
add_dependencies(mpiexec redirect)
add_dependencies(weft_command redirect)
install(TARGETS redirect LIBRARY DESTINATION lib/weft)
