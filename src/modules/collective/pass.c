#include "modules/collective/pass.h"

#include "base/error.h"
#include "engine/host/cross_memory.h"

_Static_assert((int)WEFT_SWAP_BUFFER <= (int)WEFT_VIEW_REACH, "a step's data must lie in one view");

bool weft_pass_all_finished(weft_pass *pass, uint64_t step) {
    weft_segment *segment = pass->segment;
    uint64_t least = UINT64_MAX;
    for (int rank = 0; rank < segment->size; rank++) {
        _Atomic uint64_t *finished = &segment->controls[rank].finished;
        if (!weft_pass_reached(pass, rank, finished, step))
            return false;
        least = WEFT_MIN(least, atomic_load_explicit(finished, memory_order_acquire));
    }
    segment->all_finished = least;
    return true;
}

bool weft_pass_returned(weft_pass *pass) {
    return weft_pass_all_finished(pass, pass->segment->step - 1);
}

const void *weft_lent_view(uint64_t place) {
    const void *view = weft_cross_memory_view(place);
    if (!view)
        weft_panic("%s", weft_error_text());
    return view;
}

// A read fault maps the pages round it too, and a write fault only its own.
char *weft_lent_view_to_write(uint64_t place, size_t bytes) {
    enum { FAULT_AROUND = 64 << 10 };
    char *view = (char *)weft_lent_view(place);
    for (size_t at = 0; at < bytes; at += FAULT_AROUND)
        (void)*(volatile char *)(view + at);
    return view;
}

// The passes of requests. Those on one segment run in the order in which they were started.

enum { GIVE, COMBINE, TAKE, RETURN, OVER };

typedef struct weft_queued_pass {
    weft_pass pass;
    const weft_stages *stages;
    int stage;
    struct weft_queued_pass *next; // on its segment
    weft_list member;              // in `waiting`
} queued_pass;

// The first pass of each segment, unless a stage of it is running: a user's operation may call MPI.
static weft_list waiting = WEFT_LIST_EMPTY(waiting);
static size_t waiting_count;

static bool run_stage(queued_pass *queued) {
    weft_pass *pass = &queued->pass;
    const weft_stages *stages = queued->stages;
    switch (queued->stage) {
    case GIVE:
        return stages->give(pass);
    case COMBINE:
        return !stages->combine || stages->combine(pass);
    case TAKE:
        return stages->take(pass);
    default:
        return !pass->has_lent || weft_pass_returned(pass);
    }
}

static bool poll_passes(void);

static void add_waiting(queued_pass *queued) {
    weft_list_append(&waiting, &queued->member);
    if (!waiting_count++)
        weft_poller_add(poll_passes);
}

// Returns the segment's next pass, or NULL.
static queued_pass *end(queued_pass *queued) {
    weft_segment *segment = queued->pass.segment;
    queued_pass *next = queued->next;
    if (!next)
        segment->last_pass = NULL;
    weft_segment_release(segment);
    weft_schedule_resume(queued->pass.schedule); // may free the pass
    return next;
}

// Runs a segment's passes, from its first, as far as they need not wait.
static void advance(queued_pass *queued) {
    while (queued) {
        if (!run_stage(queued)) {
            add_waiting(queued);
            return;
        }
        bool steps_again = queued->stage == TAKE && queued->pass.more;
        queued->stage = steps_again ? GIVE : queued->stage + 1;
        if (queued->stage == OVER)
            queued = end(queued);
    }
}

// Any pass may come or go while another advances, so each is taken from the front.
static bool poll_passes(void) {
    bool advanced = false;
    for (size_t left = waiting_count; left && waiting_count; left--) {
        queued_pass *queued = WEFT_CONTAINER(waiting.next, queued_pass, member);
        const weft_pass *pass = &queued->pass;
        if (weft_segment_look(pass->segment, pass->awaited.rank, pass->awaited.counter) <
            pass->awaited.least) {
            weft_list_move(&queued->member, &waiting);
            continue;
        }
        weft_list_remove(&queued->member);
        if (!--waiting_count)
            weft_poller_remove(poll_passes);
        advance(queued);
        advanced = true;
    }
    return advanced;
}

static void start(void *argument) {
    queued_pass *queued = argument;
    weft_segment *segment = queued->pass.segment;
    queued_pass *previous = segment->last_pass;
    queued->pass.done = 0;
    queued->pass.has_lent = false;
    queued->pass.begun_again = false;
    queued->stage = GIVE;
    queued->next = NULL;
    weft_schedule_suspend(queued->pass.schedule);
    segment->references++;
    segment->last_pass = queued;
    if (previous)
        previous->next = queued;
    else
        advance(queued);
}

void weft_pass_record(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                      const weft_stages *stages) {
    queued_pass *queued = (queued_pass *)weft_schedule_bytes(schedule, sizeof *queued).base;
    if (!queued)
        weft_panic("out of memory");
    queued->pass = (weft_pass){.schedule = schedule, .call = call, .segment = segment};
    queued->stages = stages;
    weft_schedule_do(schedule, start, queued);
}
