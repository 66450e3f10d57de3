# The planner is part of the `weft` command, and not of libweft.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
if(NOT SCOTCH_FOUND)
    list(FILTER sources EXCLUDE REGEX "/map/scotch\\.c$")
endif()
add_library(weft_plan STATIC ${sources})
target_link_libraries(weft_plan PUBLIC weft Threads::Threads m)

# For the logs that replay reads.
target_link_libraries(weft_plan PRIVATE weft_flow_files PkgConfig::JANSSON)
if(ZLIB_FOUND)
    target_link_libraries(weft_plan PRIVATE ZLIB::ZLIB)
endif()

# But the library loads the mapping, for a topology that may be reordered.
list(FILTER sources INCLUDE REGEX "/plan/map/[^/]*$")
add_loadable(map ${sources})
target_link_libraries(loadable_map PRIVATE Threads::Threads m)

if(SCOTCH_FOUND)
    foreach(target weft_plan loadable_map)
        target_include_directories(${target} SYSTEM PRIVATE ${SCOTCH_INCLUDE_DIR})
        target_link_libraries(${target} PRIVATE ${SCOTCH_LIBRARY} ${SCOTCH_ERRORS})
    endforeach()
endif()
