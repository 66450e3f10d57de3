// The value of -soft.
#include "launch/options/options.h"

// One of the standard's triplets, FIRST[:LAST[:STEP]].
typedef struct {
    long first, last, step;
} triplet;

// These two advance the cursor, and return false if what is there is malformed.
static bool read_triplet_number(const char **cursor, long *number) {
    char *rest;
    *number = strtol(*cursor, &rest, 10);
    bool found = rest != *cursor;
    *cursor = rest;
    return found && labs(*number / 2) <= WEFT_MOST_RANKS;
}

static bool read_triplet(const char **cursor, triplet *range) {
    if (!read_triplet_number(cursor, &range->first))
        return false;
    range->last = range->first;
    range->step = 1;
    if (**cursor != ':')
        return true;
    *cursor += 1;
    if (!read_triplet_number(cursor, &range->last))
        return false;
    if (**cursor != ':')
        return true;
    *cursor += 1;
    return read_triplet_number(cursor, &range->step) && range->step != 0;
}

int weft_read_soft(const char *list, int most, int *count) {
    *count = 0;
    for (const char *cursor = list; *cursor;) {
        triplet range;
        if (!read_triplet(&cursor, &range))
            return weft_fail(WEFT_ERR_INPUT, "-soft: '%s' is not a list like 1:8:2,16", list);
        for (long size = range.first; (range.last - size) * range.step >= 0; size += range.step) {
            if (size <= most && size > *count)
                *count = (int)size;
        }
        if (*cursor == ',')
            cursor++;
    }
    return *count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "-soft: no count in '%s' fits", list);
}
