// From error kinds to MPI's error codes, and from there to error handlers.
//
// A code holds its class in the low bits, and above them a serial number by which MPI_Error_string
// finds the message for as long as it is among the latest few. In Open MPI's ABI a code is its
// class, and only the latest message is found.
#pragma once

#include "base/base.h"
#include "mpi/entry/handle.h"

typedef struct weft_errhandler weft_errhandler;

// These accept NULL.
weft_errhandler *weft_errhandler_hold(weft_errhandler *handler);
void weft_errhandler_release(weft_errhandler *handler);

// Fails unless the handler suits the objects of `table`.
int weft_errhandler_check(const weft_errhandler *handler, const weft_handles *table);

// A predefined handler by its name in any letter case, or NULL.
weft_errhandler *weft_errhandler_named(const char *name);

// The handler that a file has when it is opened.
weft_errhandler *weft_file_errhandler(void);

// The code for a kind and the calling thread's latest message, as when filling a status.
int weft_error_code(int kind, const char *call);

// Succeeds, or fails with the code that the program's `callback` returned, which reaches the caller
// unchanged.
int weft_outcome(int code, const char *callback);

// Directs the error that the calling body is about to return to the handler of this object, such as
// the communicator of a request. The object may be released afterwards. Accepts NULL.
WEFT_COLD void weft_blame(const weft_owner *owner);

// Calls the handler of the object blamed, else of `handle`, else the default; returns the code.
WEFT_COLD int weft_raise(int kind, const char *call, const weft_handles *table, uint32_t handle);

// Words for the calling thread's latest failure, which name the rank, the call and the cause.
void weft_describe_error(char text[MPI_MAX_ERROR_STRING], int kind, const char *call);

// Brings MPI_LASTUSEDCODE up to date.
void weft_note_last_code(void);

int weft_error_class(int code);
// Returns the length.
int weft_error_string(int code, char text[MPI_MAX_ERROR_STRING]);
