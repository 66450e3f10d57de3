if(LIBFABRIC_FOUND)
    add_loadable(ofi endpoint.c packets.c provider.c reads.c)
    target_link_libraries(loadable_ofi PRIVATE PkgConfig::LIBFABRIC)
endif()
