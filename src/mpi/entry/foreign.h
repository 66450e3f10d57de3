// Calls from Fortran. Callbacks and attributes behave according to the language that supplied
// them, which the C binding cannot express, so the Fortran binding announces it for the next call.
#pragma once

#include "mpi/entry/abi.h"

typedef enum {
    WEFT_C,
    WEFT_FORTRAN,     // values are address-sized integers, passed by reference
    WEFT_FORTRAN_INT, // values are default integers, as in MPI-1
} weft_language;

WEFT_EXPORT extern _Thread_local weft_language weft_caller_language;

// Raises an error that the Fortran binding has found, and returns its code.
WEFT_EXPORT int weft_raise_foreign(int kind, const char *call);

// Replaces a nonblocking call's request with one that also does `action`, as its last step.
WEFT_EXPORT void weft_request_append(MPI_Request *request, void (*action)(void *), void *context);

// Callbacks that run during the call may be in C, so the announcement is used up.
static inline weft_language weft_take_language(void) {
    weft_language language = weft_caller_language;
    weft_caller_language = WEFT_C;
    return language;
}
