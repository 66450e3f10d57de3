// MPI-IO. A file is a POSIX descriptor on every rank, seen through a view: the stream of the view's
// filetype, laid from its displacement. Every access comes down to a range of that stream.
//
// Weft keeps no file data between calls. To serve many short runs with one system call, it reads a
// whole stretch of the file and, if writing, puts it back. That is safe because every write holds a
// lock on its bytes, through any handle and in any job.
//
// Every system call on a file is made without the engine's lock, so that other threads go on.
#pragma once

#include <pthread.h>

#include "base/base.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/rma/window.h"
#include "mpi/chapter.h"
#include "mpi/entry/handle.h"
#include "mpi/info.h"

typedef struct weft_datarep weft_datarep;

typedef struct {
    int64_t displacement;
    weft_type *etype, *filetype; // as the program gave them
    const weft_datarep *datarep; // NULL if native
    weft_type *layout;           // the filetype as it lies in the file
    int64_t unit;                // the size there of an etype
} weft_view;

typedef struct weft_file {
    int descriptor, mode;
    bool readable; // the descriptor, which may be so though the mode is MPI_MODE_WRONLY
    bool atomic;
    char *name, *path; // as given, and as it can be reached from any working directory
    weft_comm *comm;   // the file's own
    weft_owner *owner;
    weft_view view;
    int64_t position;    // the individual pointer, in etypes
    weft_window *shared; // holds the shared pointer, on rank 0

    // All ranks have the same, and where they were told otherwise the largest prevails.
    struct {
        int64_t buffering[2]; // a weft_file_choice for reading, and one for writing
        int64_t aggregators, buffer_bytes;
        int64_t unlocked; // told not to lock, or the file system cannot: no stretch is put back
    } hints;

    // Record locks belong to the descriptor, so they cannot keep a rank's threads apart. A thread
    // holds this for as long as it holds one, and never together with the engine's lock.
    pthread_mutex_t record_mutex;
    int accesses;   // reads and writes under way
    unsigned seeks; // how often `position` has been set, rather than advanced

    int converting; // calls under way that may run the functions of a program's representation
    bool split;     // a split collective has begun
    size_t split_bytes;
} weft_file;

typedef enum { WEFT_AUTOMATIC, WEFT_ALWAYS, WEFT_NEVER } weft_file_choice;

// A range of the view's stream, and the memory at its other end.
typedef struct {
    weft_file *file;
    bool writing;
    int64_t position;
    weft_data data;
    size_t moved; // so far
} weft_range;

// file.c

// Fails with the class that errno deserves, as in "cannot `action` the file".
WEFT_COLD int weft_file_fail(const char *name, const char *action);

// Collective. Fails on all ranks unless they give the same value.
int weft_file_same(weft_comm *comm, int64_t value, const char *name);

// Collective.
int weft_file_take_hints(weft_file *file, const weft_info *info);

int weft_file_size(const weft_file *file, int64_t *bytes);

// Fails inside a function of the file's representation, whose caller still needs the file and view.
int weft_file_check_idle(const weft_file *file);

// Fails for a file opened with MPI_MODE_SEQUENTIAL.
int weft_file_check_seekable(const weft_file *file);

// view.c

void weft_view_release(weft_view *view);

// Where in the file a byte of the stream lies.
static inline int64_t weft_view_place(const weft_view *view, int64_t position) {
    return view->displacement + weft_type_place(view->layout, position);
}

// The bytes of the file over which a range of the stream lies, and roughly how many gaps it leaves.
// All zeros, unless it has some bytes and each lies above the one before.
typedef struct {
    int64_t offset, bytes;
    double gaps;
} weft_file_span;
weft_file_span weft_view_span(const weft_view *view, int64_t position, int64_t bytes);

// How many bytes of an ascending range lie below `offset` in the file.
int64_t weft_view_below(const weft_view *view, int64_t position, int64_t bytes, int64_t offset);

// The position of etype number `offset`. Fails unless all of `bytes` from there have a place.
int weft_view_locate(const weft_view *view, int64_t offset, int64_t bytes, int64_t *position);

// Applies `op` to the shared pointer, atomically, and gives its value before.
int weft_shared_update(weft_file *file, int op, int64_t operand, int64_t *before);

// datarep.c

// Gives NULL for a representation that needs no conversion.
int weft_datarep_find(const char *name, const weft_datarep **found);
const char *weft_datarep_name(const weft_datarep *datarep);

// The type as it lies in a file, for the caller to release.
int weft_datarep_layout(const weft_datarep *datarep, weft_type *type, weft_type **layout);

// The size and extent of that.
int weft_datarep_measure(const weft_datarep *datarep, weft_type *type, int64_t *size,
                         int64_t *extent);

// How much of a type's stream is in `stored_bytes` of a file, where one element takes `size`. It
// counts whole values; or, for mixed values in a program's own representation, whole elements.
int64_t weft_datarep_stream_bytes(const weft_datarep *datarep, const weft_type *type, int64_t size,
                                  int64_t stored_bytes);

// Converts the first `bytes` of the stream.
int weft_datarep_convert(const weft_datarep *datarep, bool writing, void *base, weft_type *type,
                         int64_t bytes, void *stored);

// storage.c

// Reads what is there, and gives zeros for what lies past the end.
int weft_file_read(weft_file *shared, int64_t offset, char *memory, size_t bytes);

// A stretch of the file in memory. Each array has `bytes`, a whole number of words.
typedef struct {
    int64_t start, bytes;
    char *content, *mask, *spare;
} weft_file_image;

// Writes the bytes whose mask is -1, of which there are some, and not those whose mask is 0.
int weft_file_write_image(weft_file *shared, const weft_file_image *image);

// Whether the file system has the locks that all this needs.
bool weft_file_can_lock(const weft_file *file);

// Moves a range by this rank's efforts alone.
int weft_file_transfer(weft_range *range);

// collective.c

// Moves a range of each rank. A rank that brings an error moves nothing, and all fail with it.
int weft_file_transfer_all(weft_range *range, int error);
