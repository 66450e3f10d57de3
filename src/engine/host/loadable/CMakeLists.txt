if(HWLOC_FOUND)
    add_loadable(hwloc hwloc.c)
    target_link_libraries(loadable_hwloc PRIVATE PkgConfig::HWLOC)
endif()
