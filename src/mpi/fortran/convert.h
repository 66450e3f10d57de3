// The conversions that Fortran's entry points need in any ABI.
#pragma once

#include "base/base.h"
#include "base/words.h"
#include "mpi/entry/foreign.h"

// Gives `target` a further symbol, which need not be a free name in C.
#define WEFT_ALIAS(target, symbol)                                                                 \
    extern __typeof__(target) alias_##symbol __asm__(#symbol) __attribute__((weak, alias(#target)))

// Each ABI has its own addresses for the special constants, and defines these.
void *weft_fortran_status(void *status);
int *weft_fortran_weights(int *weights);
int *weft_fortran_codes(int *codes);
bool weft_fortran_is_argv_null(const char *texts);
bool weft_fortran_is_argvs_null(const char *texts);

void *weft_fortran_converter(void *function);

// Counts from 1 the indices that a call has returned.
void weft_fortran_indices(int *indices, int count, int error);

// These add the memory that they return to `copies`, for the caller to free.
MPI_Aint *weft_c_addresses(weft_words *copies, const int *addresses, int count);
// Strings lose the blanks round them. A list has `count` strings, or if that is negative ends at a
// blank one; they lie `stride` apart.
char *weft_c_text(weft_words *copies, const char *text, int length, bool keep_leading);
char **weft_c_texts(weft_words *copies, const char *texts, int length, int count, int stride);
char ***weft_c_text_table(weft_words *copies, const char *texts, int length, int rows);

// Room for any string that a call returns, marked so that weft_fortran_text can tell if none was.
#define WEFT_TEXT_OUT(name)                                                                        \
    char name[MPI_MAX_LIBRARY_VERSION_STRING + 1];                                                 \
    name[0] = '\1', name[1] = '\0'
void weft_fortran_text(char *to, int length, const char *text);

// The room for a string, which in C includes its terminator.
static inline int weft_c_room(const int *room) {
    return *room + (*room > 0 && *room < INT32_MAX);
}

static inline void weft_fortran_room(int *room, int c_room) {
    *room = c_room - (c_room > 0);
}
