# The build tree is laid out as an installation is, so one search path serves both. With two, CMake
# pads the first with empty entries, which the loader takes for the working folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

# libweft holds everything below the MPI layer, so that a process has one engine whichever ABIs
# it loads.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     base/*.c fabric/*.c flow/*.c datatype/*.c boot/*.c engine/*.c modules/*.c control/*.c)
# A folder named `loadable` holds code that needs more than the C library. Its own build file
# makes it a separate object, loaded on first use.
list(FILTER sources EXCLUDE REGEX "/loadable/|/flow/files/")
include(modules/choose.cmake)
set(spare_sources ${sources})
list(FILTER spare_sources INCLUDE REGEX "${left_out_files}")
list(FILTER sources EXCLUDE REGEX "${left_out_files}")
add_library(weft SHARED ${sources})
set_property(SOURCE modules/modules.c PROPERTY COMPILE_DEFINITIONS WEFT_LEFT_OUT="${left_out}")
if(XXHASH_FOUND)
    set_property(SOURCE base/checksum.c PROPERTY INCLUDE_DIRECTORIES ${XXHASH_INCLUDE_DIR})
endif()
# The linker takes from an archive only what is still used, as when one algorithm builds on another.
if(spare_sources)
    add_library(weft_spare STATIC ${spare_sources})
    target_link_libraries(weft PRIVATE weft_spare)
endif()
set_target_properties(weft PROPERTIES SOVERSION 0)
target_link_libraries(weft PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
# It is never unloaded, since it has a handler that runs at exit.
target_link_options(weft PRIVATE -Wl,-Bsymbolic -Wl,-z,nodelete)
install(TARGETS weft LIBRARY DESTINATION lib)

# Builds lib/weft/NAME.so, for weft_load, as the target loadable_NAME.
function(add_loadable name)
    add_library(loadable_${name} MODULE ${ARGN})
    set_target_properties(loadable_${name} PROPERTIES
        PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
        INSTALL_RPATH "$ORIGIN/..")
    target_link_libraries(loadable_${name} PRIVATE weft)
    install(TARGETS loadable_${name} LIBRARY DESTINATION lib/weft)
endfunction()

function(add_program_aliases program)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    foreach(alias ${ARGN})
        file(CREATE_LINK ${program} ${PROJECT_BINARY_DIR}/bin/${alias} SYMBOLIC)
        install(FILES ${PROJECT_BINARY_DIR}/bin/${alias} DESTINATION bin)
    endforeach()
endfunction()

file(GLOB_RECURSE parts CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM parts ${CMAKE_CURRENT_LIST_FILE})
list(FILTER parts EXCLUDE REGEX "${left_out_files}")
foreach(part ${parts})
    get_filename_component(folder ${part} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
