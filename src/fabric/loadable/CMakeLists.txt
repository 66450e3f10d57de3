if(YAML_FOUND)
    add_loadable(yaml yaml.c)
    target_link_libraries(loadable_yaml PRIVATE PkgConfig::YAML)
endif()
