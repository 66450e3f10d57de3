# The planner is part of the `weft` command, and not of libweft.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(weft_plan STATIC ${sources})
target_link_libraries(weft_plan PUBLIC weft Threads::Threads m)

# For the logs that replay reads.
find_package(ZLIB REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
target_link_libraries(weft_plan PRIVATE weft_flow_files ZLIB::ZLIB PkgConfig::JANSSON)

find_path(SCOTCH_INCLUDE scotch.h PATH_SUFFIXES scotch REQUIRED)
find_library(SCOTCH_LIBRARY scotch REQUIRED)
find_library(SCOTCH_ERRORS scotcherr REQUIRED)
target_include_directories(weft_plan SYSTEM PRIVATE ${SCOTCH_INCLUDE})
target_link_libraries(weft_plan PRIVATE ${SCOTCH_LIBRARY} ${SCOTCH_ERRORS})

# But the library loads the mapping, for a topology that may be reordered.
file(GLOB sources CONFIGURE_DEPENDS map/*.c)
add_loadable(map ${sources})
target_include_directories(loadable_map SYSTEM PRIVATE ${SCOTCH_INCLUDE})
target_link_libraries(loadable_map PRIVATE ${SCOTCH_LIBRARY} ${SCOTCH_ERRORS} m)
