#include "base/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/base.h"

static int *find_slot(const weft_names *names, const char *name) {
    uint64_t hash = 0;
    for (const char *letter = name; *letter; letter++)
        hash = (hash ^ (unsigned char)*letter) * 0x100000001b3u;
    for (hash = weft_mix(hash);; hash++) {
        int *slot = &names->slots[hash & (names->slot_count - 1)];
        if (!*slot || !strcmp(names->items[*slot - 1], name))
            return slot;
    }
}

static void grow(weft_names *names) {
    names->slot_count = WEFT_MAX(2 * names->slot_count, 16);
    names->items = weft_resize(names->items, names->slot_count / 2, sizeof *names->items);
    free(names->slots);
    names->slots = WEFT_NEW(int, names->slot_count);
    for (int i = 0; i < names->count; i++)
        *find_slot(names, names->items[i]) = i + 1;
}

int weft_names_add(weft_names *names, const char *name) {
    if ((size_t)names->count == names->slot_count / 2)
        grow(names);
    int *slot = find_slot(names, name);
    if (!*slot) {
        names->items[names->count] = weft_copy_text(name);
        *slot = ++names->count;
    }
    return *slot - 1;
}

int weft_names_find(const weft_names *names, const char *name) {
    return names->count ? *find_slot(names, name) - 1 : -1;
}

void weft_names_free(weft_names *names) {
    for (int i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    free(names->slots);
    *names = (weft_names){0};
}
