#include <lz4.h>

#include "modules/filter/lz4_calls.h"

const weft_lz4_calls weft_lz4 = {LZ4_compress_default, LZ4_decompress_safe};
