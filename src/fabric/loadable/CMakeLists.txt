pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
add_loadable(yaml yaml.c)
target_link_libraries(loadable_yaml PRIVATE PkgConfig::YAML)
