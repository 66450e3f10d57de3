// Errors travel up as an int: zero, or a kind from the list below. The function that finds the
// fault also leaves a message, which names the cause and where possible the cure, in a buffer of
// the calling thread. Only src/mpi turns kinds into MPI classes, and only src/cli prints them.
#pragma once

#include <stdio.h>

#include "base/base.h"

// Kinds that share their name with an MPI error class.
// clang-format off
#define WEFT_MPI_ERRORS(X)                                                                         \
    X(BUFFER) X(COUNT) X(TYPE) X(TAG) X(COMM) X(RANK) X(ROOT) X(GROUP) X(OP) X(TOPOLOGY) X(DIMS)   \
    X(ARG) X(UNKNOWN) X(TRUNCATE) X(OTHER) X(INTERN) X(IN_STATUS) X(PENDING) X(REQUEST) X(ACCESS)  \
    X(AMODE) X(BAD_FILE) X(CONVERSION) X(DUP_DATAREP) X(FILE_EXISTS) X(FILE_IN_USE) X(FILE)        \
    X(INFO) X(INFO_KEY) X(INFO_VALUE) X(INFO_NOKEY) X(IO) X(NAME) X(NO_MEM) X(NOT_SAME)            \
    X(NO_SPACE) X(NO_SUCH_FILE) X(PORT) X(QUOTA) X(READ_ONLY) X(SERVICE) X(SPAWN)                  \
    X(UNSUPPORTED_DATAREP) X(UNSUPPORTED_OPERATION) X(WIN) X(BASE) X(LOCKTYPE) X(KEYVAL)           \
    X(RMA_CONFLICT) X(RMA_SYNC) X(SIZE) X(DISP) X(ASSERT) X(RMA_RANGE) X(RMA_ATTACH)               \
    X(RMA_SHARED) X(RMA_FLAVOR) X(SESSION) X(PROC_ABORTED) X(VALUE_TOO_LARGE) X(ERRHANDLER) X(ABI)
// clang-format on

enum {
    WEFT_OK,
#define X(name) WEFT_ERR_##name,
    WEFT_MPI_ERRORS(X)
#undef X
        WEFT_ERR_INPUT, // a user's file, setting or command line is wrong: commands exit 2
    WEFT_ERR_SYSTEM,    // the operating system or another program refused: commands exit 1
    WEFT_ERR_KINDS
};

static inline int weft_exit_status(int kind) {
    return kind == WEFT_ERR_INPUT ? 2 : kind != WEFT_OK;
}

// Records the message and returns `kind`. The arguments may include weft_error_text(), which is
// how a caller adds what it knows, and the format may use %m.
WEFT_COLD WEFT_PRINTF(2) int weft_fail(int kind, const char *format, ...);

// The calling thread's latest message.
const char *weft_error_text(void);

// Returns from the calling function if `call` fails.
#define WEFT_TRY(call)                                                                             \
    do {                                                                                           \
        int failure_ = (call);                                                                     \
        if (weft_unlikely(failure_))                                                               \
            return failure_;                                                                       \
    } while (0)

// For faults that have no caller to return to, such as a lost peer. Hands the message to
// weft_panic_handler, which must not return; without one, prints it and aborts.
WEFT_COLD WEFT_PRINTF(1) _Noreturn void weft_panic(const char *format, ...);
extern void (*weft_panic_handler)(const char *message);
