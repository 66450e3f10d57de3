// A count of references, by which a request holds a communicator without knowing what one is.
#pragma once

#include "base/base.h"

typedef struct weft_counted {
    int references;
    void (*destroy)(struct weft_counted *counted);
} weft_counted;

WEFT_INLINE void weft_counted_hold(weft_counted *counted) {
    counted->references++;
}

WEFT_INLINE void weft_counted_release(weft_counted *counted) {
    if (weft_unlikely(!--counted->references))
        counted->destroy(counted);
}
