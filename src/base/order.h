// Putting the numbers 0 to count - 1 in order: by a key, into buckets, or through a heap.
#pragma once

#include "base/array.h"

// The numbers in order of rising key, and of rising number among equal keys. The caller frees them.
int *weft_order_by(const double *keys, int count);

// For qsort and bsearch, over numbers that are not negative.
static inline int weft_compare_ints(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

// Bucket b holds items[first[b]] up to items[first[b + 1]], in rising order.
typedef struct {
    int *first, *items;
} weft_buckets;

// Puts number i in bucket keys[i], or in none if that is negative.
weft_buckets weft_buckets_make(const int *keys, int count, int buckets);
void weft_buckets_free(weft_buckets *buckets);

// A priority queue that holds each number at most once. The lowest key is at entries[0].
typedef struct {
    struct weft_heap_entry {
        double key;
        int item;
    } * entries;
    int *place; // for each number, its index in `entries` plus one; 0 if absent
    int count;
} weft_heap;

weft_heap weft_heap_make(int items);
void weft_heap_free(weft_heap *heap);
void weft_heap_clear(weft_heap *heap);
void weft_heap_set(weft_heap *heap, int item, double key); // adds the item, or changes its key
int weft_heap_pop(weft_heap *heap);
