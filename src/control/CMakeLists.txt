# The built-in policy is a file like any other, compiled in as text.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS default.policy)
file(READ default.policy bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT default_policy.c CONTENT "const char weft_default_policy[] = {@bytes@ 0};\n")
target_sources(weft PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/default_policy.c)
