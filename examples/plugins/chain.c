// A module built outside Weft: a broadcast that passes the data down a chain of ranks, in pieces,
// so that every link is busy at once. docs/plug-ins.md shows how to build and load it.
#include <weft_module.h>

enum { PIECE = 64 << 10 };

static bool list(weft_schedule *schedule, const weft_call *call) {
    int size = schedule->size, rank = schedule->rank;
    int previous = (rank + size - 1) % size, next = (rank + 1) % size;

    // Ranks may give different datatypes, so the pieces are cut from the packed bytes.
    weft_data data = weft_buffer_data(&call->send);
    weft_data packed = data.type ? weft_schedule_bytes(schedule, data.bytes) : data;
    if (rank == call->root)
        weft_schedule_copy(schedule, packed, data);

    for (size_t offset = 0; offset < packed.bytes; offset += PIECE) {
        weft_data piece = weft_data_slice(packed, offset, WEFT_MIN(packed.bytes - offset, PIECE));
        if (rank != call->root) {
            weft_schedule_receive(schedule, previous, piece);
            weft_schedule_wait(schedule);
        }
        if (next != call->root)
            weft_schedule_send(schedule, next, piece);
    }
    if (rank != call->root)
        weft_schedule_copy(schedule, data, packed);
    return true;
}

static const weft_algorithm chain = {
    .module = {.name = "chain", .summary = "Passes pieces from each rank to the next"},
    .list = list};

static const weft_plugin_module modules[] = {{"bcast", &chain.module}, {0}};

WEFT_PLUGIN(.modules = modules);
