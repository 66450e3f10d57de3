if(LZ4_FOUND)
    add_loadable(lz4 lz4.c)
    target_link_libraries(loadable_lz4 PRIVATE PkgConfig::LZ4)
endif()
