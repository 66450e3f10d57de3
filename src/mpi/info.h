// Info objects: keys with values, in the order first set. NULL is an empty one to every reader.
#pragma once

#include "mpi/entry/handle.h"

typedef struct weft_info {
    int count;
    struct weft_info_entry {
        char *key, *value;
    } * entries;
} weft_info;

weft_info *weft_info_new(void);
weft_info *weft_info_copy(const weft_info *info);
void weft_info_free(weft_info *info);
void weft_info_set(weft_info *info, const char *key, const char *value);
void weft_info_set_number(weft_info *info, const char *key, long long value);

// NULL if the key is not set.
const char *weft_info_get(const weft_info *info, const char *key);
bool weft_info_flag(const weft_info *info, const char *key, bool fallback);

// The hint mpi_minimum_memory_alignment: a power of two, or zero if it is not given.
int weft_take_alignment(const weft_info *info, size_t *alignment);

// Adds mpi_memory_alloc_kinds, the kinds of memory that Weft accepts.
void weft_give_memory_kinds(weft_info *info);

// Copies mpi_assert_memory_alloc_kinds to `kept`, unless it names any others.
void weft_keep_memory_kinds(const weft_info *info, weft_info *kept);

// Copies as much of `text` as fits in `room` bytes, and returns the length copied.
int weft_give_text(char *to, size_t room, const char *text);

// The same by the convention of MPI 4: `*room` may be 0, and returns the room that all would need.
void weft_give_sized_text(char *to, int *room, const char *text);
