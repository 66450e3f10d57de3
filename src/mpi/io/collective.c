// Collective buffering, or two-phase I/O. When the ranks' ranges interleave in short runs, the file
// is cut into windows, which are dealt in turn to a few aggregators. In each round, an aggregator
// gathers one window's data and writes it at once, or reads it and hands it out.
//
// A rank describes its share of a window as a slice of its filetype, so a regular pattern takes a
// few words however many runs it has, and no rank ever lists the runs.
#include <stdlib.h>
#include <string.h>

#include "mpi/io/file.h"

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

enum {
    LONG_RUN = 32768, // runs of this size, on average, are better moved by their own ranks
    SPARSE = 16,      // and so is data that fills less of the file than one part in this
    WINDOW_UNIT = 4096,
    TAG_SLICE = 0,
    TAG_DATA,
};

// What every rank learns of every other's range.
struct summary {
    weft_file_span span;
    int64_t bytes, displacement;
    int64_t alone; // it cannot take part: it has failed, or its range does not ascend
};

struct exchange {
    weft_range *range;
    weft_comm *comm;
    // Has a further step for each of this rank's shares that is moving, and keeps the first error.
    // The rounds go on after one, since other ranks are waiting.
    weft_request *outcome;
    struct summary *summaries;
    int64_t first, end;     // of all the ranges, in the file
    size_t *out, *in;       // the bytes in this round's encoded slices, by rank
    weft_file_image window; // only an aggregator's has memory
};

static void keep_error(struct exchange *exchange, int error) {
    if (error)
        weft_request_fail(exchange->outcome, error);
}

static int aggregator_rank(const weft_file *file, int index) {
    return (int64_t)index * file->comm->size / file->hints.aggregators;
}

static weft_request *post(weft_comm *comm, bool sending, int rank, int tag, weft_data data) {
    return sending ? weft_send_start(comm, WEFT_PLANE_USER, rank, tag, &data, false)
                   : weft_receive_start(comm, WEFT_PLANE_USER, rank, tag, &data);
}

static void slice_sent(weft_request *request) {
    free(request->owner);
    weft_request_release(request);
}

// Starts the two messages about a share, which lies at `position` in the stream.
static int offer_share(struct exchange *exchange, int rank, int64_t position, weft_data share) {
    weft_type *slice;
    WEFT_TRY(weft_type_slice(exchange->range->file->view.layout, position, share.bytes, &slice));
    void *encoded = weft_type_encode(slice, &exchange->out[rank]);
    weft_type_release(slice);
    weft_data description = weft_data_bytes(encoded, exchange->out[rank]);
    weft_request *slice_send = post(exchange->comm, true, rank, TAG_SLICE, description);
    weft_request_then(slice_send, slice_sent, encoded);
    weft_request *transfer = post(exchange->comm, exchange->range->writing, rank, TAG_DATA, share);
    weft_request_include(exchange->outcome, transfer, false);
    return WEFT_OK;
}

// Gives a type that places the rank's share, from `shift` bytes past the start of the window.
static int receive_slice(struct exchange *exchange, int rank, int64_t shift, weft_type **slice) {
    size_t bytes = exchange->in[rank];
    WEFT_SCOPED void *encoded = weft_alloc(bytes);
    WEFT_TRY(weft_request_wait(
        post(exchange->comm, false, rank, TAG_SLICE, weft_data_bytes(encoded, bytes))));
    WEFT_TRY(weft_type_decode(encoded, bytes, slice));
    int64_t low = shift + (*slice)->true_lb;
    int64_t room = exchange->window.bytes;
    bool fits = low >= 0 && low + (*slice)->true_extent <= room && (*slice)->size <= room;
    return WEFT_REQUIRE(fits, INTERN, "rank %d's share lies outside its window", rank);
}

// Shares may overlap, so their sizes do not show whether they leave gaps. The mask does.
static void serve_share(struct exchange *exchange, int rank) {
    const weft_file_image *window = &exchange->window;
    bool writing = exchange->range->writing;
    int64_t shift = exchange->summaries[rank].displacement - window->start;
    weft_type *slice = NULL;
    int error = receive_slice(exchange, rank, shift, &slice);
    keep_error(exchange, error);
    weft_data share =
        error ? (weft_data){0} : weft_data_of(weft_address(window->content, shift), 1, slice);
    keep_error(exchange, weft_request_wait(post(exchange->comm, !writing, rank, TAG_DATA, share)));
    if (!error && writing) {
        memset(window->spare, -1, share.bytes);
        weft_unpack(weft_address(window->mask, shift), slice, 0, window->spare, share.bytes);
    }
    weft_type_release(slice);
}

// Aggregators start with different ranks, each with its own, so that no rank is a bottleneck.
static void serve_window(struct exchange *exchange) {
    weft_file *file = exchange->range->file;
    const weft_file_image *window = &exchange->window;
    int64_t low = WEFT_MAX(exchange->first - window->start, 0);
    int64_t high = WEFT_MIN(exchange->end - window->start, window->bytes);
    bool writing = exchange->range->writing, begun = false;
    for (int n = 0; n < file->comm->size; n++) {
        int rank = (file->comm->rank + n) % file->comm->size;
        if (!exchange->in[rank])
            continue;
        if (!begun && writing)
            memset(window->mask, 0, window->bytes);
        else if (!begun)
            keep_error(exchange, weft_file_read(file, window->start + low, window->content + low,
                                                high - low));
        begun = true;
        serve_share(exchange, rank);
    }
    if (begun && writing && !exchange->outcome->error)
        keep_error(exchange, weft_file_write_image(file, window));
}

// Offers each aggregator its share of the round that begins at `start`, and serves one window.
static void run_round(struct exchange *exchange, int64_t start, char *stage) {
    weft_range *range = exchange->range;
    const weft_file *file = range->file;
    int64_t position = range->position + range->moved, window = exchange->window.bytes;
    int64_t bytes = weft_view_below(&file->view, position, range->data.bytes - range->moved,
                                    start + file->hints.aggregators * window);
    char *memory = stage ? stage : weft_address(range->data.base, range->moved);
    if (stage && range->writing)
        weft_data_read(&range->data, range->moved, stage, bytes);
    for (int64_t i = 0, done = 0; i < file->hints.aggregators; i++, start += window) {
        int rank = aggregator_rank(file, i);
        int64_t share = weft_view_below(&file->view, position + done, bytes - done, start + window);
        exchange->out[rank] = 0;
        if (share)
            keep_error(exchange, offer_share(exchange, rank, position + done,
                                             weft_data_bytes(memory + done, share)));
        if (rank == file->comm->rank)
            exchange->window.start = start;
        done += share;
    }
    keep_error(exchange, weft_alltoall(file->comm, exchange->out, exchange->in, sizeof(size_t)));
    if (exchange->window.content)
        serve_window(exchange);
    WEFT_WAIT_UNTIL(exchange->outcome->steps == 1);
    if (stage && !range->writing)
        weft_data_write(&range->data, range->moved, stage, bytes);
    range->moved += bytes;
}

static void run_rounds(struct exchange *exchange) {
    const weft_file *file = exchange->range->file;
    weft_data *data = &exchange->range->data;
    int64_t count = file->hints.aggregators;
    int64_t rank = file->comm->rank;
    int64_t size = file->comm->size;
    int64_t start = exchange->first - exchange->first % WINDOW_UNIT;
    int64_t even = (exchange->end - start + count - 1) / count;
    int64_t window = weft_round_up(WEFT_MIN(file->hints.buffer_bytes, even), WINDOW_UNIT);
    bool aggregator = aggregator_rank(file, (rank * count + size - 1) / size) == rank;
    data->bytes = exchange->summaries[rank].bytes;
    WEFT_SCOPED size_t *sizes = WEFT_NEW(size_t, 2 * size);
    WEFT_SCOPED char *stage =
        data->type ? weft_alloc(WEFT_MIN(data->bytes, (size_t)(count * window))) : NULL;
    WEFT_SCOPED char *memory = aggregator ? weft_resize(NULL, 3, window) : NULL;
    exchange->out = sizes;
    exchange->in = sizes + size;
    exchange->window = (weft_file_image){0, window, memory, weft_address(memory, window),
                                         weft_address(memory, 2 * window)};
    start -= start % window;
    for (; start < exchange->end; start += count * window)
        run_round(exchange, start, stage);
}

// A read counts only what the file holds.
static struct summary summarise_range(const weft_range *range, int error) {
    const weft_view *view = &range->file->view;
    const struct summary alone = {.alone = true};
    if (error)
        return alone;
    int64_t bytes = range->data.bytes;
    bool ascends = !bytes || weft_view_span(view, range->position, bytes).bytes;
    if (!ascends)
        return alone;
    int64_t size = INT64_MAX / 2;
    if (bytes && !range->writing && weft_file_size(range->file, &size))
        return alone;
    bytes = weft_view_below(view, range->position, bytes, size);
    return (struct summary){weft_view_span(view, range->position, bytes), bytes, view->displacement,
                            false};
}

// Every rank comes to the same answer.
static bool worth_exchanging(struct exchange *exchange, bool always) {
    double bytes = 0, runs = 0, spans = 0;
    for (int rank = 0; rank < exchange->comm->size; rank++) {
        const struct summary *summary = &exchange->summaries[rank];
        if (summary->alone)
            return false;
        if (!summary->bytes)
            continue;
        exchange->first = WEFT_MIN(exchange->first, summary->span.offset);
        exchange->end = WEFT_MAX(exchange->end, summary->span.offset + summary->span.bytes);
        bytes += summary->bytes;
        runs += summary->span.gaps + 1;
        spans += summary->span.bytes;
    }
    if (bytes == 0 || bytes * SPARSE < exchange->end - exchange->first)
        return false;
    bool interleaved = spans > exchange->end - exchange->first;
    return always || (interleaved && bytes < runs * LONG_RUN);
}

int weft_file_transfer_all(weft_range *range, int error) {
    weft_comm *comm = range->file->comm;
    int64_t buffering = range->file->hints.buffering[range->writing];
    if (range->file->atomic || buffering == WEFT_NEVER) {
        if (!error)
            error = weft_file_transfer(range);
        return weft_share_failure(comm, error);
    }
    WEFT_SCOPED struct summary *summaries = weft_resize(NULL, comm->size, sizeof *summaries);
    struct exchange exchange = {range, comm, weft_request_create(&weft_plain_class, NULL),
                                summaries, .first = INT64_MAX};
    keep_error(&exchange, error);
    struct summary mine = summarise_range(range, error);
    keep_error(&exchange, weft_allgather(comm, &mine, summaries, sizeof mine));
    bool together =
        !exchange.outcome->error && worth_exchanging(&exchange, buffering == WEFT_ALWAYS);
    if (together)
        run_rounds(&exchange);
    else if (!exchange.outcome->error)
        keep_error(&exchange, weft_file_transfer(range));
    weft_request_step(exchange.outcome);
    error = weft_request_wait(exchange.outcome);
    error = weft_share_failure(comm, error);
    if (together && error)
        range->moved = 0;
    return error;
}
