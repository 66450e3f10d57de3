// A growable array of any type. All zeros is an empty one; free `items` when done.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/base.h"

#define WEFT_ARRAY(type)                                                                           \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, room;                                                                        \
    }

// Appends a value, which must not itself push to the array. The items may move.
#define WEFT_PUSH(array, ...)                                                                      \
    do {                                                                                           \
        if ((array).count == (array).room) {                                                       \
            (array).room = WEFT_MAX(2 * (array).room, 8);                                          \
            (array).items = weft_resize((array).items, (array).room, sizeof *(array).items);       \
        }                                                                                          \
        (array).items[(array).count] = (__VA_ARGS__);                                              \
        (array).count++;                                                                           \
    } while (0)

// Appends `length` values, which may be none, from outside the array.
#define WEFT_EXTEND(array, values, length)                                                         \
    do {                                                                                           \
        size_t more_ = (length);                                                                   \
        if ((array).count + more_ > (array).room) {                                                \
            (array).room = WEFT_MAX(2 * (array).room, (array).count + more_);                      \
            (array).items = weft_resize((array).items, (array).room, sizeof *(array).items);       \
        }                                                                                          \
        if (more_)                                                                                 \
            memcpy((array).items + (array).count, values, more_ * sizeof *(array).items);          \
        (array).count += more_;                                                                    \
    } while (0)

// Frees the items, and leaves an empty array.
#define WEFT_CLEAR(array)                                                                          \
    do {                                                                                           \
        free((array).items);                                                                       \
        memset(&(array), 0, sizeof(array));                                                        \
    } while (0)

typedef WEFT_ARRAY(int) weft_ints;
typedef WEFT_ARRAY(char) weft_chars;

// `count` zeroed values of a type.
#define WEFT_NEW(type, count) ((type *)weft_alloc_zero(count, sizeof(type)))
