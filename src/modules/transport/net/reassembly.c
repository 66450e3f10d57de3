#include "modules/transport/net/reassembly.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/timers.h"

enum { LONG_BLOCK = 16 * 1024, LONGEST_HEADER = 128 };

static weft_timers readable;
static void *spares[128];
static size_t spare_count;

void *weft_block_take(size_t header, size_t bytes) {
    if (bytes < LONG_BLOCK)
        return weft_alloc(header + bytes);
    return spare_count ? spares[--spare_count] : weft_alloc(LONGEST_HEADER + WEFT_PACKET_BYTES);
}

void weft_block_give(void *block, size_t bytes) {
    if (bytes >= LONG_BLOCK && spare_count < WEFT_COUNT(spares))
        spares[spare_count++] = block;
    else
        free(block);
}

void weft_blocks_trim(void) {
    while (spare_count)
        free(spares[--spare_count]);
}

static weft_stored_packet *stored_at(weft_list *node) {
    return WEFT_CONTAINER(node, weft_stored_packet, node);
}

bool weft_reassembly_store(weft_reassembly *reassembly, uint64_t number, const void *data,
                           size_t bytes) {
    weft_list *before = reassembly->early.previous;
    while (before != &reassembly->early && stored_at(before)->number > number)
        before = before->previous;
    if (number < reassembly->arrived ||
        (before != &reassembly->early && stored_at(before)->number == number))
        return false;
    weft_stored_packet *copy = weft_block_take(sizeof *copy, bytes);
    *copy = (weft_stored_packet){.number = number, .bytes = bytes};
    weft_copy(copy->data, data, bytes);
    weft_list_append(before->next, &copy->node);
    weft_list_each (node, &reassembly->early) {
        if (stored_at(node)->number != reassembly->arrived)
            break;
        reassembly->arrived++;
        weft_list_move(node, &reassembly->ready);
        if (!weft_timers_has(&reassembly->readable))
            weft_net_wake();
        weft_timers_add(&readable, &reassembly->readable);
    }
    return reassembly->arrived == number + 1;
}

static size_t read_into(weft_reassembly *reassembly, char *out, size_t room) {
    size_t filled = 0;
    weft_list_each (node, &reassembly->ready) {
        weft_stored_packet *first = stored_at(node);
        size_t bytes = WEFT_MIN(room - filled, first->bytes - first->read);
        weft_copy(out + filled, first->data + first->read, bytes);
        filled += bytes;
        first->read += bytes;
        if (first->read < first->bytes)
            break;
        weft_list_remove(node);
        weft_block_give(first, first->bytes);
        reassembly->read++;
        if (reassembly->on_read)
            reassembly->on_read(reassembly);
    }
    return filled;
}

static ssize_t read_stored(weft_parser *parser, struct iovec *parts, int count) {
    weft_reassembly *reassembly = WEFT_CONTAINER(parser, weft_reassembly, parser);
    size_t total = 0;
    pthread_mutex_lock(&weft_net_mutex);
    for (int i = 0; i < count; i++)
        total += read_into(reassembly, parts[i].iov_base, parts[i].iov_len);
    pthread_mutex_unlock(&weft_net_mutex);
    return (ssize_t)total;
}

// A reassembly stays in the list while it is read, and then goes to the end if there is more.
bool weft_reassemblies_deliver(void) {
    bool moved = false;
    for (int left = weft_timers_count(&readable); left; left--) {
        pthread_mutex_lock(&weft_net_mutex);
        weft_reassembly *reassembly =
            WEFT_CONTAINER(readable.members.next, weft_reassembly, readable);
        pthread_mutex_unlock(&weft_net_mutex);
        weft_parser_state state = weft_parser_advance(&reassembly->parser);
        if (state == WEFT_PARSER_INVALID)
            weft_panic("rank %d sent a frame that makes no sense", reassembly->parser.peer);
        moved |= state == WEFT_PARSER_MOVED;
        pthread_mutex_lock(&weft_net_mutex);
        weft_timers_remove(&readable, &reassembly->readable);
        if (reassembly->parser.held || !weft_list_empty(&reassembly->ready))
            weft_timers_add(&readable, &reassembly->readable);
        pthread_mutex_unlock(&weft_net_mutex);
    }
    return moved;
}

void weft_reassembly_open(weft_reassembly *reassembly, int peer) {
    reassembly->parser = (weft_parser){.source = read_stored, .peer = peer};
    weft_list_init(&reassembly->early);
    weft_list_init(&reassembly->ready);
}

void weft_reassembly_close(weft_reassembly *reassembly) {
    weft_list_each (node, &reassembly->early)
        free(stored_at(node));
    weft_list_each (node, &reassembly->ready)
        free(stored_at(node));
    weft_timers_remove(&readable, &reassembly->readable);
    weft_parser_reset(&reassembly->parser);
}
