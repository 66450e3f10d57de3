// Collective buffering. When the ranks' ranges interleave in short runs, the file is cut into
// windows, which are dealt in turn to a few aggregators. In each round, an aggregator gathers one
// window's data and writes it at once, or reads it and hands it out.
//
// A rank describes its share of a window as a slice of its filetype, so a regular pattern takes a
// few words however many runs it has, and no rank ever lists the runs.
#include "mpi/io/file.h"

#include "engine/collective.h"
#include "engine/message.h"

enum {
    LONG_RUN = 32768, // runs of this size, on average, are better moved by their own ranks
    SPARSE = 16,      // and so is data that fills less of the file than one part in this
    WINDOW_UNIT = 4096,
    TAG_SLICE = 0,
    TAG_DATA,
};

// What every rank learns of every other's range.
struct claim {
    int64_t first, end; // in the file
    int64_t bytes, runs;
    int64_t alone; // it cannot take part: it has failed, or its range does not ascend
};

// The sizes of one rank's two messages about one window.
struct sizes {
    int64_t slice, data;
};

struct exchange {
    weft_file *file;
    const weft_range *range;
    size_t bytes, done; // of this rank's range
    int64_t first, end; // of all the ranges, in the file
    int64_t window;     // bytes in each
    int error;          // the first; the rounds go on, since other ranks are waiting
    char *reason;
    struct sizes *out, *in;  // by rank
    weft_request **requests; // two for each aggregator
    void **slices;           // one for each
    int request_count;
    char *stage;                   // this round's data, if the rank's memory has gaps
    char *content, *mask, *filled; // an aggregator's: each as long as a window
};

static void note(struct exchange *exchange, int error) {
    if (error && !exchange->error) {
        exchange->error = error;
        exchange->reason = weft_copy_text(weft_error_text());
    }
}

static int aggregator_rank(const weft_file *file, int index) {
    return (int64_t)index * file->comm->size / file->aggregators;
}

static weft_request *post(const weft_file *file, bool sending, int rank, int tag, void *memory,
                          size_t bytes) {
    weft_data data = weft_data_bytes(memory, bytes);
    return sending ? weft_send_start(file->comm, WEFT_PLANE_USER, rank, tag, &data, false)
                   : weft_receive_start(file->comm, WEFT_PLANE_USER, rank, tag, &data);
}

// The slice places the bytes relative to the start of the window.
static void *encode_share(struct exchange *exchange, int64_t position, int64_t start,
                          struct sizes *sizes) {
    const weft_view *view = &exchange->file->view;
    weft_type *slice, *shifted;
    int error = weft_type_slice(view->layout, position, sizes->data, &slice);
    if (!error) {
        weft_block block = {view->displacement - start, 1, slice};
        error = weft_type_blocks(1, &block, false, &shifted);
        weft_type_release(slice);
    }
    note(exchange, error);
    if (error)
        return NULL;
    size_t bytes;
    void *encoded = weft_type_encode(shifted, &bytes);
    weft_type_release(shifted);
    sizes->slice = bytes;
    return encoded;
}

// Starts this rank's messages about the round that begins at `start`, for `bytes` at `memory`.
static void offer_shares(struct exchange *exchange, int64_t start, char *memory, int64_t bytes) {
    weft_file *file = exchange->file;
    int64_t position = exchange->range->position + exchange->done;
    exchange->request_count = 0;
    for (int i = 0; i < file->aggregators; i++, start += exchange->window) {
        int rank = aggregator_rank(file, i);
        struct sizes *sizes = &exchange->out[rank];
        *sizes = (struct sizes){
            0, weft_view_below(&file->view, position, bytes, start + exchange->window)};
        exchange->slices[i] = sizes->data ? encode_share(exchange, position, start, sizes) : NULL;
        if (!exchange->slices[i])
            continue;
        exchange->requests[exchange->request_count++] =
            post(file, true, rank, TAG_SLICE, exchange->slices[i], sizes->slice);
        exchange->requests[exchange->request_count++] =
            post(file, exchange->range->writing, rank, TAG_DATA, memory, sizes->data);
        position += sizes->data;
        memory += sizes->data;
        bytes -= sizes->data;
    }
}

// NULL after an error.
static weft_type *receive_slice(struct exchange *exchange, int rank) {
    struct sizes sizes = exchange->in[rank];
    void *encoded = weft_alloc(sizes.slice);
    weft_type *slice = NULL;
    int error =
        weft_request_wait(post(exchange->file, false, rank, TAG_SLICE, encoded, sizes.slice));
    if (!error)
        error = weft_type_decode(encoded, sizes.slice, &slice);
    free(encoded);
    if (!error && (slice->size != sizes.data || slice->true_lb < 0 ||
                   slice->true_lb + slice->true_extent > exchange->window)) {
        error = weft_fail(WEFT_ERR_INTERN, "rank %d's share lies outside its window", rank);
        weft_type_release(slice);
    }
    note(exchange, error);
    return error ? NULL : slice;
}

// Fills the gaps between the shares from the file, a word at a time.
static int rewrite(struct exchange *exchange, int64_t start, int64_t low, int64_t high) {
    char *old = exchange->filled;
    WEFT_TRY(weft_file_fill(exchange->file, start + low, old + low, high - low));
    for (int64_t i = low & -8; i < high; i += 8) {
        uint64_t before, after, mask;
        memcpy(&before, old + i, 8);
        memcpy(&after, exchange->content + i, 8);
        memcpy(&mask, exchange->mask + i, 8);
        after = (after & mask) | (before & ~mask);
        memcpy(exchange->content + i, &after, 8);
    }
    return weft_file_write(exchange->file, start + low, exchange->content + low, high - low);
}

static int write_runs(struct exchange *exchange, int64_t start, int64_t low, int64_t high) {
    const char *mask = exchange->mask, *run = mask + low;
    while (run) {
        const char *gap = memchr(run, 0, mask + high - run);
        gap = gap ? gap : mask + high;
        WEFT_TRY(weft_file_write(exchange->file, start + (run - mask),
                                 exchange->content + (run - mask), gap - run));
        run = memchr(gap, -1, mask + high - gap);
    }
    return WEFT_OK;
}

static int write_window(struct exchange *exchange, int64_t start, int64_t low, int64_t high) {
    weft_file *file = exchange->file;
    bool rewriting = file->locking && file->readable && memchr(exchange->mask + low, 0, high - low);
    WEFT_TRY(weft_file_guard(file, start + low, high - low, rewriting));
    int error = (rewriting ? rewrite : write_runs)(exchange, start, low, high);
    weft_file_unguard(file);
    return error;
}

// Aggregators start with different ranks, each with its own, so that no rank is a bottleneck.
static int nth_rank(const weft_comm *comm, int n) {
    return (comm->rank + n) % comm->size;
}

// Shares may overlap, so their sizes do not show whether they leave gaps. The mask does.
static void gather_window(struct exchange *exchange, int64_t start) {
    weft_file *file = exchange->file;
    int64_t low = exchange->window, high = 0;
    memset(exchange->mask, 0, exchange->window);
    for (int n = 0; n < file->comm->size; n++) {
        int rank = nth_rank(file->comm, n);
        if (!exchange->in[rank].slice)
            continue;
        int64_t bytes = exchange->in[rank].data;
        weft_type *slice = receive_slice(exchange, rank);
        weft_data data = slice ? weft_data_of(exchange->content, 1, slice)
                               : weft_data_bytes(exchange->filled, bytes);
        note(exchange,
             weft_request_wait(weft_irecv(file->comm, WEFT_PLANE_USER, rank, TAG_DATA, data)));
        if (!slice)
            continue;
        weft_unpack(exchange->mask, slice, 0, memset(exchange->filled, -1, bytes), bytes);
        low = WEFT_MIN(low, slice->true_lb);
        high = WEFT_MAX(high, slice->true_lb + slice->true_extent);
        weft_type_release(slice);
    }
    if (low < high && !exchange->error)
        note(exchange, write_window(exchange, start, low, high));
}

static void scatter_window(struct exchange *exchange, int64_t start) {
    weft_file *file = exchange->file;
    int64_t low = WEFT_MAX(exchange->first - start, 0);
    int64_t high = WEFT_MIN(exchange->end - start, exchange->window);
    bool loaded = false;
    for (int n = 0; n < file->comm->size; n++) {
        int rank = nth_rank(file->comm, n);
        if (!exchange->in[rank].slice)
            continue;
        if (!loaded)
            note(exchange, weft_file_fill(file, start + low, exchange->content + low, high - low));
        loaded = true;
        weft_type *slice = receive_slice(exchange, rank);
        weft_data data =
            slice ? weft_data_of(exchange->content, 1, slice) : weft_data_bytes(NULL, 0);
        note(exchange,
             weft_request_wait(weft_isend(file->comm, WEFT_PLANE_USER, rank, TAG_DATA, data)));
        if (slice)
            weft_type_release(slice);
    }
}

static void run_round(struct exchange *exchange, int64_t start, int aggregator) {
    weft_file *file = exchange->file;
    const weft_range *range = exchange->range;
    int64_t bytes = weft_view_below(&file->view, range->position + exchange->done,
                                    exchange->bytes - exchange->done,
                                    start + file->aggregators * exchange->window);
    char *memory =
        exchange->stage ? exchange->stage : weft_address(range->data.base, exchange->done);
    if (exchange->stage && range->writing)
        weft_data_read(&range->data, exchange->done, memory, bytes);
    offer_shares(exchange, start, memory, bytes);
    note(exchange, weft_alltoall(file->comm, exchange->out, exchange->in, sizeof(struct sizes)));
    if (aggregator >= 0)
        (range->writing ? gather_window : scatter_window)(exchange,
                                                          start + aggregator * exchange->window);
    for (int i = 0; i < exchange->request_count; i++)
        note(exchange, weft_request_wait(exchange->requests[i]));
    for (int i = 0; i < file->aggregators; i++)
        free(exchange->slices[i]);
    if (exchange->stage && !range->writing)
        weft_data_write(&range->data, exchange->done, memory, bytes);
    exchange->done += bytes;
}

static void run_rounds(struct exchange *exchange) {
    weft_file *file = exchange->file;
    int count = file->aggregators, size = file->comm->size;
    int aggregator = ((int64_t)file->comm->rank * count + size - 1) / size;
    if (aggregator_rank(file, aggregator) != file->comm->rank)
        aggregator = -1;
    int64_t start = exchange->first - exchange->first % WINDOW_UNIT;
    int64_t even = (exchange->end - start + count - 1) / count;
    int64_t window = weft_round_up(WEFT_MIN(file->buffer_bytes, even), WINDOW_UNIT);
    exchange->window = window;
    exchange->out = weft_alloc_zero(2 * size, sizeof(struct sizes));
    exchange->in = exchange->out + size;
    exchange->requests = weft_resize(NULL, 2 * count, sizeof *exchange->requests);
    exchange->slices = weft_resize(NULL, count, sizeof *exchange->slices);
    if (exchange->range->data.type)
        exchange->stage = weft_alloc(WEFT_MIN(exchange->bytes, (size_t)(count * window)));
    if (aggregator >= 0) {
        exchange->content = weft_resize(NULL, 3, window);
        exchange->mask = exchange->content + window;
        exchange->filled = exchange->mask + window;
    }
    for (start -= start % window; start < exchange->end; start += count * window)
        run_round(exchange, start, aggregator);
    free(exchange->out);
    free(exchange->requests);
    free(exchange->slices);
    free(exchange->stage);
    free(exchange->content);
}

// A read claims only what the file holds.
static struct claim make_claim(struct exchange *exchange) {
    const weft_view *view = &exchange->file->view;
    int64_t position = exchange->range->position, bytes = exchange->range->data.bytes, size;
    if (exchange->error || (bytes && !weft_view_ascends(view, position, bytes)))
        return (struct claim){.alone = true};
    if (bytes && !exchange->range->writing) {
        if (weft_file_size(exchange->file, &size))
            return (struct claim){.alone = true};
        bytes = weft_view_below(view, position, bytes, size);
    }
    exchange->bytes = bytes;
    if (bytes == 0)
        return (struct claim){0};
    struct claim claim = {weft_view_place(view, position),
                          weft_view_place(view, position + bytes - 1) + 1, bytes, 1, false};
    if (claim.end - claim.first > bytes)
        claim.runs += (double)bytes / view->layout->size * weft_type_runs(view->layout);
    return claim;
}

// Every rank comes to the same answer.
static bool worth_exchanging(struct exchange *exchange, const struct claim *claims) {
    double bytes = 0, runs = 0, spans = 0;
    exchange->first = INT64_MAX;
    for (int rank = 0; rank < exchange->file->comm->size; rank++) {
        const struct claim *claim = &claims[rank];
        if (claim->alone)
            return false;
        if (!claim->bytes)
            continue;
        exchange->first = WEFT_MIN(exchange->first, claim->first);
        exchange->end = WEFT_MAX(exchange->end, claim->end);
        bytes += claim->bytes;
        runs += claim->runs;
        spans += claim->end - claim->first;
    }
    if (bytes == 0 || bytes * SPARSE < exchange->end - exchange->first)
        return false;
    bool interleaved = spans > exchange->end - exchange->first;
    return exchange->file->buffering[exchange->range->writing] == WEFT_ALWAYS ||
           (interleaved && bytes < runs * LONG_RUN);
}

int weft_file_transfer_all(weft_file *file, const weft_range *range, int error, size_t *moved) {
    struct exchange exchange = {.file = file, .range = range};
    note(&exchange, error);
    bool together = !file->atomic && file->buffering[range->writing] != WEFT_NEVER;
    if (together) {
        struct claim mine = make_claim(&exchange);
        struct claim *claims = weft_resize(NULL, file->comm->size, sizeof mine);
        error = weft_allgather(file->comm, &mine, claims, sizeof mine);
        note(&exchange, error);
        together = !error && worth_exchanging(&exchange, claims);
        free(claims);
    }
    if (together)
        run_rounds(&exchange);
    else if (!exchange.error)
        note(&exchange, weft_file_transfer(file, range, &exchange.done));
    error = exchange.error ? weft_fail(exchange.error, "%s", exchange.reason) : WEFT_OK;
    free(exchange.reason);
    error = weft_share_failure(file->comm, error);
    *moved = together && error ? 0 : exchange.done;
    return error;
}
