# Reading traffic and Slurm's listings needs libcsv and Jansson, and only the weft command does it.
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_flow_files STATIC ${sources})
target_link_libraries(weft_flow_files PUBLIC weft m PRIVATE ${CSV_LIBRARY} PkgConfig::JANSSON)
