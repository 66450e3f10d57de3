set(share ${PROJECT_BINARY_DIR}/share)
foreach(name weft mpiexec)
    configure_file(completion.bash ${share}/bash-completion/completions/${name} COPYONLY)
endforeach()
install(DIRECTORY ${share}/ DESTINATION share)

# The pages come from the commands' help, so the commands must run here.
if(NOT CMAKE_CROSSCOMPILING AND NOT WEFT_SANITIZE)
    add_custom_command(
        OUTPUT ${share}/man/man1/weft.1
        COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/pages.py ${PROJECT_BINARY_DIR}
        DEPENDS pages.py weft_command mpiexec ${PROJECT_BINARY_DIR}/bin/mpicc
        COMMENT "Writing the manual pages"
        VERBATIM)
    add_custom_target(manual ALL DEPENDS ${share}/man/man1/weft.1)
endif()
