# A toolchain file for what tools/setup-oldest has put in the folder WEFT_OLDEST.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES WEFT_OLDEST)
set(conda ${WEFT_OLDEST}/conda)
set(debian ${WEFT_OLDEST}/debian/root/usr/lib/x86_64-linux-gnu)

set(CMAKE_C_COMPILER ${WEFT_OLDEST}/bin/gcc)
set(GFORTRAN ${WEFT_OLDEST}/bin/gfortran CACHE FILEPATH "")
set(Python3_EXECUTABLE ${conda}/bin/python3 CACHE FILEPATH "")
# To gcc 8, a function that glibc 2.28 lacks is worth only a warning.
set(CMAKE_C_FLAGS_INIT -Werror=implicit-function-declaration)

# This compiler gives every program libpthread, which CMake would take for a part of libc.
set(CMAKE_HAVE_LIBC_PTHREAD OFF CACHE INTERNAL "")

set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_INCLUDE_PATH ${conda}/include ${debian}/pmix2/include)
set(CMAKE_LIBRARY_PATH ${conda}/lib ${debian}/pmix2/lib)
set(ENV{PKG_CONFIG_LIBDIR} ${conda}/lib/pkgconfig:${debian}/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})
