if(LIBFABRIC_FOUND)
    add_loadable(ofi endpoint.c offers.c packets.c provider.c reads.c trial.c)
    target_link_libraries(loadable_ofi PRIVATE PkgConfig::LIBFABRIC)
endif()
