pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
add_loadable(lz4 lz4.c)
target_link_libraries(loadable_lz4 PRIVATE PkgConfig::LZ4)
