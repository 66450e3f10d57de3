// The library of Open MPI 4's C++ binding, in C. The binding is nearly all inline in the header,
// and so in every C++ program, which asks this library only for the rest. The names are mangled as
// the Itanium C++ ABI has it.
#pragma once

#include "mpi/openmpi/abi.h"

// An object of any class that stands for a handle.
typedef struct {
    void *const *methods;
    void *handle;
} weft_cxx_object;

// Each file that includes the header defines the classes' virtual tables, so the program has them.
#define WEFT_CXX_TABLE(class, mangled)                                                             \
    extern void *const weft_cxx_##class[] __asm__("_ZTVN3MPI" #mangled "E") __attribute__((weak))
WEFT_CXX_TABLE(Cartcomm, 8Cartcomm);
WEFT_CXX_TABLE(Comm, 4Comm);
WEFT_CXX_TABLE(Comm_Null, 9Comm_Null);
WEFT_CXX_TABLE(Datatype, 8Datatype);
WEFT_CXX_TABLE(Errhandler, 10Errhandler);
WEFT_CXX_TABLE(File, 4File);
WEFT_CXX_TABLE(Graphcomm, 9Graphcomm);
WEFT_CXX_TABLE(Group, 5Group);
WEFT_CXX_TABLE(Info, 4Info);
WEFT_CXX_TABLE(Intercomm, 9Intercomm);
WEFT_CXX_TABLE(Intracomm, 9Intracomm);
WEFT_CXX_TABLE(Op, 2Op);
WEFT_CXX_TABLE(Request, 7Request);
WEFT_CXX_TABLE(Status, 6Status);
WEFT_CXX_TABLE(Win, 3Win);

// An object points past the first two words of its class's table.
#define WEFT_CXX_METHODS(class) (weft_cxx_##class + 2)
#define WEFT_CXX_OBJECT(class, handle) ((weft_cxx_object){WEFT_CXX_METHODS(class), (handle)})
