#include "modules/transport/net/reassembly.h"

#include "modules/transport/net/net.h"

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

static weft_arrival *arrival_at(weft_list *node) {
    return WEFT_CONTAINER(node, weft_arrival, node);
}

bool weft_reassembly_store(weft_reassembly *inbox, uint64_t number, const void *data,
                           size_t bytes) {
    weft_list *before = inbox->early.previous;
    while (before != &inbox->early && arrival_at(before)->number > number)
        before = before->previous;
    if (number < inbox->arrived ||
        (before != &inbox->early && arrival_at(before)->number == number))
        return false;
    weft_arrival *copy = weft_block_take(sizeof *copy, bytes);
    *copy = (weft_arrival){.number = number, .bytes = bytes};
    weft_copy(copy->data, data, bytes);
    weft_list_append(before->next, &copy->node);
    weft_list_each (node, &inbox->early) {
        if (arrival_at(node)->number != inbox->arrived)
            break;
        inbox->arrived++;
        weft_list_move(node, &inbox->ready);
        if (!weft_timers_has(&inbox->readable))
            weft_net_wake();
        weft_timers_add(&readable, &inbox->readable);
    }
    return inbox->arrived == number + 1;
}

static size_t read_into(weft_reassembly *inbox, char *out, size_t room) {
    size_t filled = 0;
    weft_list_each (node, &inbox->ready) {
        weft_arrival *first = arrival_at(node);
        size_t bytes = WEFT_MIN(room - filled, first->bytes - first->read);
        weft_copy(out + filled, first->data + first->read, bytes);
        filled += bytes;
        first->read += bytes;
        if (first->read < first->bytes)
            break;
        weft_list_remove(node);
        weft_block_give(first, first->bytes);
        inbox->read++;
        if (inbox->on_read)
            inbox->on_read(inbox);
    }
    return filled;
}

static ssize_t read_arrivals(weft_parser *parser, struct iovec *parts, int count) {
    weft_reassembly *inbox = WEFT_CONTAINER(parser, weft_reassembly, parser);
    size_t total = 0;
    pthread_mutex_lock(&weft_net_mutex);
    for (int i = 0; i < count; i++)
        total += read_into(inbox, parts[i].iov_base, parts[i].iov_len);
    pthread_mutex_unlock(&weft_net_mutex);
    return (ssize_t)total;
}

// An inbox stays in the rota while it is read, and then goes to its end if there is more.
bool weft_reassemblies_deliver(void) {
    bool moved = false;
    for (int left = weft_timers_count(&readable); left; left--) {
        pthread_mutex_lock(&weft_net_mutex);
        weft_reassembly *inbox = WEFT_CONTAINER(readable.members.next, weft_reassembly, readable);
        pthread_mutex_unlock(&weft_net_mutex);
        weft_parser_state state = weft_parser_advance(&inbox->parser);
        if (state == WEFT_PARSER_INVALID)
            weft_panic("rank %d sent a frame that makes no sense", inbox->parser.peer);
        moved |= state == WEFT_PARSER_MOVED;
        pthread_mutex_lock(&weft_net_mutex);
        weft_timers_remove(&readable, &inbox->readable);
        if (inbox->parser.held || !weft_list_empty(&inbox->ready))
            weft_timers_add(&readable, &inbox->readable);
        pthread_mutex_unlock(&weft_net_mutex);
    }
    return moved;
}

void weft_reassembly_open(weft_reassembly *inbox, int peer) {
    inbox->parser = (weft_parser){.source = read_arrivals, .peer = peer};
    weft_list_init(&inbox->early);
    weft_list_init(&inbox->ready);
}

void weft_reassembly_close(weft_reassembly *inbox) {
    weft_list_each (node, &inbox->early)
        free(arrival_at(node));
    weft_list_each (node, &inbox->ready)
        free(arrival_at(node));
    weft_timers_remove(&readable, &inbox->readable);
    weft_parser_reset(&inbox->parser);
}
