// What the generated Fortran entry points use. Fortran has MPICH's ABI, in which its handles and
// statuses are C's, so most arguments pass straight through.
#pragma once

#include "base/base.h"
#include "base/words.h"
#include "mpi/entry/foreign.h"

// Gives `target` a further symbol, which need not be a free name in C.
#define WEFT_ALIAS(target, symbol)                                                                 \
    extern __typeof__(target) alias_##symbol __asm__(#symbol) __attribute__((weak, alias(#target)))

// The constants that are known by their addresses: first as mpif.h and the mpi module have them,
// then as mpi_f08 does. A program's own copies take the place of the library's.
#define WEFT_F08(name) __mpi_f08_link_constants_MOD_mpi_##name
extern struct weft_common_1 {
    int bottom, in_place;
    MPI_Status status;
} mpipriv1_;
extern int mpifcmba_, MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, WEFT_F08(buffer_automatic);

WEFT_INLINE void *weft_fortran_buffer(void *buffer) {
    return buffer == &mpipriv1_.bottom     ? MPI_BOTTOM
           : buffer == &mpipriv1_.in_place ? MPI_IN_PLACE
           : buffer == &mpifcmba_          ? MPI_BUFFER_AUTOMATIC
                                           : buffer;
}

MPI_Status *weft_fortran_status(MPI_Status *status);
int *weft_fortran_weights(int *weights);
int *weft_fortran_codes(int *codes);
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

// A buffer of mpi_f08, which may be an array section.
typedef struct {
    const struct weft_descriptor *descriptor;
    void *base; // to give to MPI
    bool contiguous;
    bool changed;    // by the call, so that a copy must be written back
    char *copy;      // or NULL
    MPI_Count count; // of `type`; both are set by weft_section_describe
    MPI_Datatype type;
    bool own_type;
} weft_section;

weft_section weft_section_of(const struct weft_descriptor *array, bool changed);

// Either of these makes a section with gaps fit for a call. The first makes a contiguous copy. The
// second makes a datatype for the first `count` of `type`, and gives 1 if there can be none.
void weft_section_copy(weft_section *section);
int weft_section_describe(weft_section *section, MPI_Count count, MPI_Datatype type);

// Undoes them: now, or when a nonblocking call's request finishes. `request` is NULL if it failed.
void weft_section_end(weft_section *section);
void weft_section_end_later(weft_section *section, MPI_Request *request);

int weft_section_refuse(const char *call);
