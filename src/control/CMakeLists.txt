# The built-in policies are files like any other, compiled in as text.
foreach(name default reproducible)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS policy/${name}.policy)
    file(READ policy/${name}.policy bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    file(CONFIGURE OUTPUT ${name}.c CONTENT "const char weft_@name@_policy[] = {@bytes@ 0};\n")
    target_sources(weft PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
endforeach()

set(published ${PROJECT_BINARY_DIR}/include)
foreach(header weft.h weft_module.h weft_policy.h)
    configure_file(${PROJECT_SOURCE_DIR}/include/${header} ${published}/${header} COPYONLY)
    install(FILES ${published}/${header} DESTINATION include)
endforeach()

# Plug-ins see the engine's headers under weft/, all in one folder.
file(GLOB headers CONFIGURE_DEPENDS ../base/*.h ../boot/boot.h ../datatype/*.h ../engine/*.h
     ../engine/*/*.h)
add_custom_command(
    OUTPUT ${published}/weft/version.h
    COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DFROM=${PROJECT_SOURCE_DIR}/src
            -DTO=${published}/weft -DRELEASE=${PROJECT_VERSION}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/publish_headers.cmake
    DEPENDS ${headers} publish_headers.cmake
    COMMENT "Publishing the headers for plug-ins"
    VERBATIM)
add_custom_target(module_headers DEPENDS ${published}/weft/version.h)
add_dependencies(weft module_headers)
set_source_files_properties(choice/plugin.c TARGET_DIRECTORY weft PROPERTIES INCLUDE_DIRECTORIES ${published})
install(DIRECTORY ${published}/weft DESTINATION include)
