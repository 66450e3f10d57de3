if(PMIX_FOUND)
    add_loadable(pmix pmix.c)
    target_include_directories(loadable_pmix SYSTEM PRIVATE ${PMIX_INCLUDE_DIR}
                                                            ${PMIX_HINT_INCLUDE_DIRS})
    target_link_libraries(loadable_pmix PRIVATE ${PMIX_LIBRARY} Threads::Threads)
endif()
