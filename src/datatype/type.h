// Datatypes: where the bytes of an element lie in memory, and how to gather and scatter them.
//
// The "stream" of a buffer is the data of its consecutive elements in type-map order, without gaps.
// Every function here takes any byte range of a stream, keeps no state between calls, and finds the
// start of the range in time logarithmic in the type's description. A buffer's base may be NULL,
// when its type holds addresses. A type's shape never changes, so any thread may read it; making,
// holding and releasing types need the caller's lock.
#pragma once

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/predefined.h"

// The units in which a stream is measured. A pair is two basic elements, and external32 is the
// standard's portable representation.
enum { WEFT_IN_BYTES, WEFT_IN_ELEMENTS, WEFT_IN_EXTERNAL, WEFT_UNITS };

// `bytes` of a stream, filled with elements of `type`.
typedef struct {
    int64_t bytes;
    const struct weft_type *type;
} weft_part;

typedef struct weft_type {
    int64_t size, extent, lb, true_lb, true_extent;
    bool dense; // any count of elements is one run of bytes, which starts at base + true_lb
    bool committed;
    bool predefined;
    int references;
    const struct weft_type *basic;      // the one predefined type (maybe a pair) in it, or NULL
    void *owner;                        // for the layer above
    void (*release_owner)(void *owner); // called, if set, when the last reference goes
    const char *name;                   // of a predefined type, such as "INT"
    int64_t measure[WEFT_UNITS];        // of one element

    // The rest is private to this folder.
    struct weft_layout *layout; // NULL when one element is one run
    int64_t first;              // where the first byte of the stream lies
    uint8_t alignment;
    bool marked_lb, marked_ub; // the bound was set by hand, and so prevails in derived types
    uint8_t format, family, value_bytes; // of a predefined type; see format.h
    WEFT_ARRAY(weft_part) parts; // the types in one element, in order; held, for their nodes too
    struct weft_layout *nodes;   // those made for this type, which it frees
    struct weft_type *next;      // among those waiting to be freed
} weft_type;

extern weft_type weft_types[WEFT_TYPE_COUNT]; // indexed by WEFT_BYTE, WEFT_INT and so on

// The index of a predefined type in weft_types.
static inline int weft_type_index(const weft_type *type) {
    return (int)(type - weft_types);
}

void weft_type_destroy(weft_type *type);

// Both take NULL too.
static inline void weft_type_hold(const weft_type *type) {
    if (type && !type->predefined)
        ((weft_type *)type)->references++;
}

static inline void weft_type_release(const weft_type *type) {
    if (type && !type->predefined && --((weft_type *)type)->references == 0)
        weft_type_destroy((weft_type *)type);
}

// Making types. A new type has one reference and is ready for use; `committed` is left false, for
// the layer above to set. It holds the types that it was made from. Counts must not be
// negative, strides and offsets are in bytes, and a type that overflows 63 bits is an error.

typedef struct weft_block {
    int64_t offset, count;
    const weft_type *type;
} weft_block;

int weft_type_contiguous(int64_t count, const weft_type *old, weft_type **made);
int weft_type_vector(int64_t count, int64_t block, int64_t stride, const weft_type *old,
                     weft_type **made);
// With `padded`, the extent is rounded up as a C compiler rounds that of a struct.
int weft_type_blocks(int64_t count, const weft_block *blocks, bool padded, weft_type **made);

// Blocks of one type, each `distances[i] * unit` bytes from the base. Without `lengths`, all have
// `length` elements.
typedef struct {
    int64_t count, length, unit;
    const int64_t *lengths, *distances;
} weft_index_list;

// A quick way for long lists. It makes nothing and returns NULL unless the list is an ordinary one,
// whose bounds are the same by MPICH's rules; weft_type_blocks takes the rest.
weft_type *weft_type_try_indexed(const weft_index_list *list, const weft_type *old);

// Of `size` indices: from `first`, `periods` blocks that are `period` apart, and then a last one of
// `rest` indices.
typedef struct {
    int64_t size, first, periods, period, block, rest;
} weft_selection;

// Part of an array, with a selection for each dimension from the fastest. The caller sees to it
// that the distance to the end of each dimension fits in 63 bits.
int weft_type_array(int dimensions, const weft_selection *selections, const weft_type *old,
                    weft_type **made);
int weft_type_resized(const weft_type *old, int64_t lb, int64_t extent, weft_type **made);
int weft_type_duplicate(const weft_type *old, weft_type **made);

// For a type that has just been made.
void weft_type_impose_bounds(weft_type *type, __int128 low, __int128 high);

// These give a type that has just been made from the same arguments the bounds that MPICH would.
void weft_type_bound_vector_as_mpich(weft_type *type, int64_t count, int64_t block, int64_t stride,
                                     const weft_type *old);
void weft_type_bound_blocks_as_mpich(weft_type *type, int64_t count, const weft_block *blocks,
                                     bool is_struct);

// Moving data.

// base + offset, which C does not define for a NULL base.
static inline char *weft_address(const void *base, int64_t offset) {
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

// Whether the stream of `count` elements is one run of bytes, starting at base + true_lb.
static inline bool weft_type_is_run(const weft_type *type, size_t count) {
    return type->dense || (count <= 1 && !type->layout);
}

// How many bytes of memory `count` elements span, and where the lowest lies relative to the base.
// A scratch buffer of that size has its base at weft_address(memory, -*lowest).
static inline size_t weft_type_span(const weft_type *type, size_t count, int64_t *lowest) {
    int64_t reach = count ? (int64_t)(count - 1) * type->extent : 0;
    *lowest = type->true_lb + WEFT_MIN(reach, 0);
    return count ? (size_t)(type->true_extent + (reach < 0 ? -reach : reach)) : 0;
}

void weft_pack(void *packed, const void *base, const weft_type *type, size_t offset, size_t bytes);
void weft_unpack(void *base, const weft_type *type, size_t offset, const void *packed,
                 size_t bytes);

// Copies the first `bytes` of one stream to another.
void weft_type_copy(void *to, const weft_type *to_type, const void *from,
                    const weft_type *from_type, size_t bytes);

// Calls `callback` in stream order for each run of adjacent bytes in the range, with its distance
// from the base. Stops at, and returns, the first result that is not zero.
typedef int weft_run_callback(void *context, int64_t offset, size_t bytes);
int weft_type_walk(const weft_type *type, size_t offset, size_t bytes, weft_run_callback *callback,
                   void *context);

// Where byte `position` of the stream lies, as a distance from the base.
int64_t weft_type_place(const weft_type *type, size_t position);

// Makes a type of which one element is a range of the stream, each byte in its place. It has only
// a layout, and its description is no longer than that of the range.
int weft_type_slice(const weft_type *type, size_t offset, size_t bytes, weft_type **made);

// How the runs of one element follow each other: each above the last, each starting no lower than
// the last (which is judged leniently), or neither.
typedef enum { WEFT_ASCENDING, WEFT_OVERLAPPING, WEFT_UNORDERED } weft_order;
weft_order weft_type_order(const weft_type *type);

// How many runs one element has, at most.
int64_t weft_type_runs(const weft_type *type);

// Sending types. The encoding grows with the type's description, and suits any process of the same
// byte order. It keeps the bounds, the layout and `basic`, but not the order of mixed basic types,
// so a decoded type is not to be measured or converted.

// Returns memory for the caller to free, and needs the caller's lock.
void *weft_type_encode(const weft_type *type, size_t *bytes);
// Refuses whatever weft_type_encode cannot have written. The caller releases the type.
int weft_type_decode(const void *encoded, size_t bytes, weft_type **made);

// Expresses the start of a stream in another unit. Gives -1 if it overflows, or ends inside a basic
// element; from external32, it leaves that element out instead.
int64_t weft_type_convert(const weft_type *type, int64_t amount, int from, int to);

// Writes or reads the external32 form of the first `total` bytes of a stream, which must not split
// a basic type.
void weft_external_convert(bool writing, void *base, const weft_type *type, size_t total,
                           void *external);
