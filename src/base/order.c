#include "base/order.h"

#include <stdlib.h>

#include "base/base.h"

typedef struct weft_heap_entry entry;

static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->item - b->item;
}

int *weft_order_by(const double *keys, int count) {
    WEFT_SCOPED entry *entries = WEFT_NEW(entry, count);
    bool sorted = true;
    for (int i = 0; i < count; i++) {
        entries[i] = (entry){keys[i], i};
        sorted &= i == 0 || keys[i - 1] <= keys[i];
    }
    if (!sorted)
        qsort(entries, count, sizeof *entries, compare_entries);
    int *order = WEFT_NEW(int, count);
    for (int i = 0; i < count; i++)
        order[i] = entries[i].item;
    return order;
}

weft_buckets weft_buckets_make(const int *keys, int count, int buckets) {
    // Counts go in two places up; filling then moves each start down to its own place.
    int *first = WEFT_NEW(int, buckets + 2), *items = WEFT_NEW(int, count);
    for (int i = 0; i < count; i++) {
        if (keys[i] >= 0)
            first[keys[i] + 2]++;
    }
    for (int bucket = 0; bucket < buckets; bucket++)
        first[bucket + 2] += first[bucket + 1];
    for (int i = 0; i < count; i++) {
        if (keys[i] >= 0)
            items[first[keys[i] + 1]++] = i;
    }
    return (weft_buckets){first, items};
}

void weft_buckets_free(weft_buckets *buckets) {
    free(buckets->first);
    free(buckets->items);
}

weft_heap weft_heap_make(int items) {
    return (weft_heap){WEFT_NEW(entry, items), WEFT_NEW(int, items), 0};
}

void weft_heap_free(weft_heap *heap) {
    free(heap->entries);
    free(heap->place);
}

void weft_heap_clear(weft_heap *heap) {
    while (heap->count)
        heap->place[heap->entries[--heap->count].item] = 0;
}

static void put(weft_heap *heap, int index, entry value) {
    heap->entries[index] = value;
    heap->place[value.item] = index + 1;
}

// Moves the hole at `index` up or down until `value` belongs in it.
static void sift(weft_heap *heap, int index, entry value) {
    const entry *entries = heap->entries;
    for (; index > 0 && entries[(index - 1) / 2].key > value.key; index = (index - 1) / 2)
        put(heap, index, entries[(index - 1) / 2]);
    while (2 * index + 1 < heap->count) {
        int child = 2 * index + 1;
        if (child + 1 < heap->count && entries[child + 1].key < entries[child].key)
            child++;
        if (entries[child].key >= value.key)
            break;
        put(heap, index, entries[child]);
        index = child;
    }
    put(heap, index, value);
}

void weft_heap_set(weft_heap *heap, int item, double key) {
    int index = heap->place[item] ? heap->place[item] - 1 : heap->count++;
    sift(heap, index, (entry){key, item});
}

int weft_heap_pop(weft_heap *heap) {
    int item = heap->entries[0].item;
    heap->place[item] = 0;
    if (--heap->count)
        sift(heap, 0, heap->entries[heap->count]);
    return item;
}
