#include "engine/data.h"

int weft_data_snapshot(const weft_data *data, size_t header, void **memory) {
    *memory = malloc(header + data->bytes + 1);
    if (!*memory)
        return weft_fail(WEFT_ERR_NO_MEM, "no memory for a copy of %zu bytes", data->bytes);
    weft_data_read(data, 0, (char *)*memory + header, data->bytes);
    return WEFT_OK;
}
