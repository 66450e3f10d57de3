# Reading traffic and Slurm's listings needs libcsv, Jansson and libyaml, and only the weft command
# does it.
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_flow_files STATIC ${sources})
target_link_libraries(weft_flow_files PUBLIC weft m
                      PRIVATE ${CSV_LIBRARY} PkgConfig::JANSSON PkgConfig::YAML)
