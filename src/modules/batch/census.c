// A rank sees only its own part of a batch. When that has changed it requests a plan; the leader
// asks every rank what it sends in the batch of that number, plans, and gives each its course. All
// this goes on beside the batch, which takes up the plan whenever it comes. A request may be
// ignored and a census may never end: a rank that is still in doubt requests again.

#include "modules/batch/state.h"

enum { MOST_RANKS = 4096, MOST_PORTIONS = 1 << 20 };

// A leader rests this many times as long as it has worked, and hears at most one request in this
// many seconds from all its ranks together. So batches that never repeat cost it little.
enum { REST = 50 };
static const double REQUEST_SECONDS = 100e-6;
static const double MOST_SAVED_REST = 1; // seconds

typedef struct weft_census {
    uint64_t number;
    weft_planner *plan;
    int missing;
    bool outdated; // a rank has begun the step since it answered
    size_t portions;
    weft_row rows[];
} weft_census;

static double rested; // when this rank may lead again

static double processor_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void rest_after(double work_began) {
    rested = WEFT_MAX(rested, weft_seconds() - MOST_SAVED_REST) +
             REST * (processor_seconds() - work_began);
}

// Every rank's side.

static void answer(weft_party *party, uint64_t number, const weft_pattern *pattern) {
    size_t count = pattern ? pattern->sends.count : 0;
    weft_note note = {.number = number,
                      .key = pattern ? pattern->key : 0,
                      .host = weft_site.host,
                      .bytes = (uint32_t)(count * sizeof(weft_portion))};
    weft_note_send(party, weft_party_peer(party, 0), WEFT_NOTE_ROW, note,
                   pattern ? pattern->sends.items : NULL);
}

// Every rank will come to a collective. But steps are numbered alike only if ranks take them in
// unison, so one that is not about to reach that number tells of its latest, if it still takes any.
void weft_hear_ask(weft_party *party, int peer, const weft_note *note, const void *body) {
    (void)peer, (void)body;
    const weft_pattern *found = NULL, *latest = party->latest;
    for (const weft_pattern *each = party->patterns; each < party->patterns + WEFT_PATTERNS;
         each++) {
        if (each->used && each->first <= note->number && note->number <= each->last)
            found = each;
    }
    bool active = latest && weft_seconds() < party->began + 4 * (party->interval + party->seconds);
    if (party->comm ? !found : active && latest->last + 1 == note->number)
        party->asked[party->asks++ % WEFT_CENSUSES] = note->number + 1;
    else
        answer(party, note->number, !party->comm && !active ? NULL : found ? found : latest);
}

void weft_census_join(weft_party *party) {
    const weft_pattern *pattern = party->latest;
    for (int i = 0; i < WEFT_CENSUSES; i++) {
        if (party->asked[i] == pattern->last + 1) {
            party->asked[i] = 0;
            answer(party, pattern->last, pattern);
            return;
        }
    }
    int ranks = weft_party_size(party);
    if (!pattern->doubted || !pattern->module->plan || !weft_site.mapped || ranks > MOST_RANKS ||
        party->began < party->next_request)
        return;
    party->next_request = party->began + ranks * REQUEST_SECONDS;
    weft_note note = {.number = pattern->last,
                      .module = weft_module_position(&weft_batch_slot, &pattern->module->module)};
    weft_note_send(party, weft_party_peer(party, 0), WEFT_NOTE_REQUEST, note, NULL);
}

void weft_hear_plan(weft_party *party, int peer, const weft_note *note, const void *body) {
    (void)peer;
    for (weft_pattern *each = party->patterns; each < party->patterns + WEFT_PATTERNS; each++) {
        if (!each->used || each->key != note->key)
            continue;
        each->doubted = false;
        each->course.count = 0;
        if (each->module->plan)
            WEFT_EXTEND(each->course, body, note->bytes / sizeof(weft_stretch));
        if (each == party->latest)
            weft_pattern_steer(party, false);
    }
}

// The leader's.

static weft_census **find_census(weft_party *party, uint64_t number) {
    for (int i = 0; i < WEFT_CENSUSES; i++) {
        if (party->censuses[i] && party->censuses[i]->number == number)
            return &party->censuses[i];
    }
    return NULL;
}

static void drop_census(const weft_party *party, weft_census **census) {
    for (int rank = 0; *census && rank < weft_party_size(party); rank++) {
        free((*census)->rows[rank].sends.items);
        free((*census)->rows[rank].course.items);
    }
    free(*census);
    *census = NULL;
}

void weft_census_clear(weft_party *party) {
    for (int i = 0; i < WEFT_CENSUSES; i++)
        drop_census(party, &party->censuses[i]);
}

static void begin_census(weft_party *party, uint64_t number, weft_planner *plan) {
    if (weft_seconds() < rested)
        return;
    int ranks = weft_party_size(party);
    weft_census **place = &party->censuses[party->census_count++ % WEFT_CENSUSES];
    drop_census(party, place);
    *place = weft_alloc_zero(1, sizeof **place + (size_t)ranks * sizeof(weft_row));
    **place = (weft_census){.number = number, .plan = plan, .missing = ranks};
    double began = processor_seconds();
    for (int rank = 0; rank < ranks; rank++)
        weft_note_send(party, weft_party_peer(party, rank), WEFT_NOTE_ASK,
                       (weft_note){.number = number}, NULL);
    rest_after(began);
}

void weft_hear_request(weft_party *party, int peer, const weft_note *note, const void *body) {
    (void)peer, (void)body;
    const struct weft_fabric *fabric;
    if (note->module < 0 || note->module >= weft_batch_slot.count || weft_site_fabric(&fabric))
        return;
    // Ranks do not begin a step together, and rounds would need them to.
    const weft_batcher *module = party->comm
                                     ? (const weft_batcher *)weft_batch_slot.modules[note->module]
                                     : &weft_batch_paced;
    weft_census **open = find_census(party, note->number);
    if (open)
        (*open)->outdated |= !party->comm && (*open)->rows[note->rank].given;
    else if (module->plan)
        begin_census(party, note->number, module->plan);
}

static int by_send(const void *a, const void *b) {
    const weft_stretch *x = a, *y = b;
    if (x->send != y->send)
        return x->send < y->send ? -1 : 1;
    return (x->begin > y->begin) - (x->begin < y->begin);
}

// Where no plan can be made, the empty courses leave each rank to its own, and end its doubt.
static void conclude(weft_party *party, weft_census *census) {
    double began = processor_seconds();
    int ranks = weft_party_size(party);
    if (census->portions <= MOST_PORTIONS && !census->plan(census->rows, ranks))
        weft_batch_counters.plans++;
    for (int rank = 0; rank < ranks; rank++) {
        const weft_row *row = &census->rows[rank];
        const weft_course *course = &row->course;
        if (course->count)
            qsort(course->items, course->count, sizeof *course->items, by_send);
        weft_note note = {.key = row->key,
                          .bytes = (uint32_t)(course->count * sizeof *course->items)};
        if (row->key)
            weft_note_send(party, weft_party_peer(party, rank), WEFT_NOTE_PLAN, note,
                           course->items);
    }
    rest_after(began);
}

void weft_hear_row(weft_party *party, int peer, const weft_note *note, const void *body) {
    (void)peer;
    weft_census **place = find_census(party, note->number);
    weft_row *row = place ? &(*place)->rows[note->rank] : NULL;
    if (!row || row->given)
        return;
    *row = (weft_row){.given = true, .host = note->host, .key = note->key};
    size_t count = note->bytes / sizeof(weft_portion);
    (*place)->portions += count;
    if ((*place)->portions <= MOST_PORTIONS)
        WEFT_EXTEND(row->sends, body, count);
    if (--(*place)->missing)
        return;
    conclude(party, *place);
    bool outdated = (*place)->outdated;
    drop_census(party, place);
    if (outdated)
        begin_census(party, note->number, weft_batch_paced.plan);
}
