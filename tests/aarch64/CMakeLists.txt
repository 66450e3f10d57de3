add_library(follow MODULE follow.c)
target_link_libraries(follow ${CMAKE_DL_LIBS})
