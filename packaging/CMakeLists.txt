install(FILES modulefile DESTINATION share/modules/modulefiles/weft RENAME ${PROJECT_VERSION})
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION share/doc/weft)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/weft USE_SOURCE_PERMISSIONS)
install(DIRECTORY slurm DESTINATION share/weft)
