pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c)
add_executable(weft_command ${sources})
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft PkgConfig::JANSSON m)

install(TARGETS weft_command RUNTIME DESTINATION bin)
