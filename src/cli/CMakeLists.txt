file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c commands/*/*.c
     ../launch/install.c ../launch/reach.c ../launch/proxy/*.c)
add_executable(weft_command ${sources})
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft_plan weft_flow_files PkgConfig::JANSSON)

install(TARGETS weft_command RUNTIME DESTINATION bin)

# Loaded into every process of a job, before any C library or sanitizer.
add_library(redirect MODULE redirect/audit.c redirect/allocator.c)
set_target_properties(redirect PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
target_compile_options(redirect PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
set_property(TARGET redirect PROPERTY LINK_LIBRARIES "")
target_link_options(redirect PRIVATE -nostdlib -fno-sanitize=all -Wl,--no-undefined)
add_dependencies(weft_command redirect)
install(TARGETS redirect LIBRARY DESTINATION lib/weft)
configure_file(redirect/valgrind.supp ${PROJECT_BINARY_DIR}/lib/weft/valgrind.supp COPYONLY)
install(FILES redirect/valgrind.supp DESTINATION lib/weft)

# A library built with a sanitizer works only in programs built with it.
if(WEFT_SANITIZE)
    set(WEFT_WRAPPER_FLAGS -fsanitize=${WEFT_SANITIZE})
endif()
configure_file(scripts/mpicc.in ${PROJECT_BINARY_DIR}/bin/mpicc @ONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/mpicc DESTINATION bin)
add_program_aliases(mpicc mpicxx mpic++ mpifort mpif90 mpif77 mpicc_abi mpicxx_abi)

function(add_pkg_config compile link)
    foreach(name ${ARGN})
        configure_file(scripts/weft.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
        install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc DESTINATION lib/pkgconfig)
    endforeach()
endfunction()

# Builds ask for MPI by Debian's names, or by that of the ABI. Meson knows only Open MPI's.
add_pkg_config("" "-lmpi" weft mpi mpi-c mpi-cxx mpich ompi-c ompi-cxx)
add_pkg_config("" "-lmpifort -lmpi" weft-fort mpi-fort ompi-fort)
add_pkg_config("-DMPI_ABI" "-lmpi_abi" weft-abi)

add_executable(probe probe/probe.c)
set_target_properties(probe PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/weft SKIP_BUILD_RPATH ON INSTALL_RPATH "")
target_link_libraries(probe PRIVATE mpi)
install(TARGETS probe RUNTIME DESTINATION libexec/weft)
