// What Slurm prints of its jobs and nodes.
// link: weft_flow_files
#include "flow/files/listing.h"

#include <stdlib.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *content = fuzz_text(data, size);
    weft_listing listing;
    if (!weft_listing_read(&(weft_text){"listing", .rest = content}, &listing)) {
        CHECK(listing.kind || !listing.rows.count);
        for (size_t i = 0; i < listing.rows.count; i++)
            CHECK(*listing.rows.items[i].hosts);
    }
    weft_listing_free(&listing);
    free(content);
    return 0;
}
