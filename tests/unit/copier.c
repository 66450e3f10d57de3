// Copies past the caches write exactly their bytes, however they lie across cache lines.
#include "engine/host/copier.h"

#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "engine/core/data.h"
#include "payload.h"

int main(void) {
    enum { MOST = 5 * WEFT_LINE, UNTOUCHED = 0xee };
    _Alignas(WEFT_LINE) unsigned char area[2 * WEFT_LINE + MOST];
    unsigned char *payload = make_payload(1, MOST);
    weft_data block = weft_data_bytes(area, WEFT_UNCACHED_BLOCK); // only its start is written
    for (size_t offset = 1; offset <= WEFT_LINE; offset++) {
        for (size_t bytes = 0; bytes <= MOST; bytes++) {
            memset(area, UNTOUCHED, sizeof area);
            weft_block_write(&block, offset, payload, bytes);
            CHECK(is_payload(area + offset, 1, bytes));
            CHECK(area[offset - 1] == UNTOUCHED && area[offset + bytes] == UNTOUCHED);
        }
    }
    free(payload);
    return 0;
}
