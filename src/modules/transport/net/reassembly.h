// A reassembly puts the numbered packets of one peer back in order, and hands the engine the frames
// of the stream that they form. Any thread may store. Functions need weft_net_mutex unless they say
// so.
#pragma once

#include "base/list.h"
#include "modules/transport/net/wire.h"

enum { WEFT_PACKET_BYTES = 32 * 1024 }; // the most that any packet holds

// The copy of a packet that has come.
typedef struct {
    weft_list node;
    uint64_t number;
    size_t bytes, read;
    char data[];
} weft_stored_packet;

typedef struct weft_reassembly {
    weft_list early, ready; // packets, by number: those out of turn, and those to be read
    uint64_t read, arrived; // each is so of every packet below it
    void (*on_read)(struct weft_reassembly *reassembly); // optional; after each packet
    weft_list readable;
    weft_parser parser; // the engine's thread alone uses it, without the lock
} weft_reassembly;

void weft_reassembly_open(weft_reassembly *reassembly, int peer);
void weft_reassembly_close(weft_reassembly *reassembly);

// Drops a packet that has come before. True if this is the next, and none was waiting for it.
bool weft_reassembly_store(weft_reassembly *reassembly, uint64_t number, const void *data,
                           size_t bytes);

// For each turn. It takes the lock itself, and says whether anything moved.
bool weft_reassemblies_deliver(void);

// Memory for a packet and a small header. Long blocks are kept for reuse: malloc would give their
// pages back, to be faulted in again.
void *weft_block_take(size_t header, size_t bytes);
void weft_block_give(void *block, size_t bytes);
void weft_blocks_trim(void);
