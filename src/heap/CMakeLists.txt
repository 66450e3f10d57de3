# Preloaded into programs that ask for it, whether or not they have a sanitizer.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(heap MODULE ${sources})
set_target_properties(heap PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft C_VISIBILITY_PRESET hidden)
target_compile_options(heap PRIVATE -fno-sanitize=all -fno-builtin -ftls-model=initial-exec)
target_link_options(heap PRIVATE -fno-sanitize=all -Wl,--no-undefined -Wl,-z,now)
target_link_libraries(heap PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(weft heap)
install(TARGETS heap LIBRARY DESTINATION lib/weft)
