// The functions of liblz4 that `compress` uses. lib/weft/lz4.so has them as `weft_lz4`.
#pragma once

typedef struct {
    int (*compress)(const char *in, char *out, int bytes, int room); // 0 if it does not fit
    int (*expand)(const char *in, char *out, int bytes, int room);   // negative if it is malformed
} weft_lz4_calls;
