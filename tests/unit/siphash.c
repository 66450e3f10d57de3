// The expected tags are OpenSSL's, for a key and messages of the bytes 0, 1, 2 and so on.
#include "base/siphash.h"

#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "check.h"

int main(void) {
    static const struct {
        size_t bytes;
        const char *tag;
    } cases[] = {
        {0, "a3817f04ba25a8e66df67214c7550293"},  {1, "da87c1d86b99af44347659119b22fc45"},
        {7, "a1f1ebbed8dbc153c0b84aa61ff08239"},  {8, "3b62a9ba6258f5610f83e264f31497b4"},
        {15, "5493e99933b0a8117e08ec0f97cfc3d9"}, {63, "5150d1772f50834a503e069a973fbd7c"},
    };
    uint8_t counting[64], tag[WEFT_SIPHASH_BYTES];
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    for (size_t i = 0; i < WEFT_COUNT(cases); i++) {
        char text[2 * sizeof tag + 1];
        weft_siphash(counting, counting, cases[i].bytes, tag);
        for (size_t j = 0; j < sizeof tag; j++)
            sprintf(text + 2 * j, "%02x", tag[j]);
        CHECK(!strcmp(text, cases[i].tag));
    }
    CHECK(weft_secrets_equal("secret", "secret", 6));
    CHECK(!weft_secrets_equal("secret", "secreT", 6));
    return 0;
}
