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

static void answer(weft_batch_group *party, uint64_t number, const weft_pattern *pattern) {
    weft_memo memo = {number, pattern->key, .host = weft_site.host,
                      .bytes = (uint32_t)(pattern->sends.count * sizeof(weft_portion))};
    weft_memo_send(party, 0, WEFT_MEMO_ROW, memo, pattern->sends.items);
}

// Every rank will come to a collective. But steps are numbered alike only if ranks take them in
// unison, so one that is not about to reach that number tells of its latest, if it still takes any.
void weft_hear_ask(weft_batch_group *party, const weft_memo *memo) {
    const weft_pattern *found = NULL, *latest = party->latest;
    for (const weft_pattern *each = party->patterns; each < party->patterns + WEFT_PATTERNS;
         each++) {
        if (each->used && each->first <= memo->number && memo->number <= each->last)
            found = each;
    }
    bool active = latest && weft_seconds() < party->began + 4 * (party->interval + party->seconds);
    if (party->comm ? !found : active && latest->last + 1 == memo->number)
        party->asked[party->asks++ % WEFT_CENSUSES] = memo->number + 1;
    else if (party->comm || active)
        answer(party, memo->number, found ? found : latest);
    else
        answer(party, memo->number, &(weft_pattern){0});
}

void weft_census_join(weft_batch_group *party) {
    const weft_pattern *pattern = party->latest;
    for (int i = 0; i < WEFT_CENSUSES; i++) {
        if (party->asked[i] == pattern->last + 1) {
            party->asked[i] = 0;
            answer(party, pattern->last, pattern);
            return;
        }
    }
    int ranks = weft_batch_group_size(party);
    if (!pattern->doubted || !pattern->module->led || !weft_site.mapped || ranks > MOST_RANKS ||
        party->began < party->next_request)
        return;
    party->next_request = party->began + ranks * REQUEST_SECONDS;
    // Ranks do not begin a step together, and rounds would need them to.
    weft_memo memo = {.number = pattern->last,
                      .in_rounds = party->comm && pattern->module->in_rounds};
    weft_memo_send(party, 0, WEFT_MEMO_REQUEST, memo, NULL);
}

void weft_hear_plan(weft_batch_group *party, const weft_memo *memo) {
    for (weft_pattern *each = party->patterns; each < party->patterns + WEFT_PATTERNS; each++) {
        if (!each->used || each->key != memo->key)
            continue;
        each->doubted = false;
        each->course.count = 0;
        if (each->module->led)
            WEFT_EXTEND(each->course, memo + 1, memo->bytes / sizeof(weft_leg));
        if (each == party->latest)
            weft_pattern_steer(party, false);
    }
}

// The leader's.

static weft_census *find_census(weft_batch_group *party, uint64_t number) {
    for (int i = 0; i < WEFT_CENSUSES; i++) {
        if (party->censuses[i].rows && party->censuses[i].number == number)
            return &party->censuses[i];
    }
    return NULL;
}

static void drop_census(const weft_batch_group *party, weft_census *census) {
    for (int rank = 0; census->rows && rank < weft_batch_group_size(party); rank++) {
        free(census->rows[rank].sends.items);
        free(census->rows[rank].course.items);
    }
    free(census->rows);
    census->rows = NULL;
}

void weft_census_clear(weft_batch_group *party) {
    for (int i = 0; i < WEFT_CENSUSES; i++)
        drop_census(party, &party->censuses[i]);
}

static void begin_census(weft_batch_group *party, uint64_t number, bool in_rounds) {
    if (weft_seconds() < rested)
        return;
    int ranks = weft_batch_group_size(party);
    weft_census *census = &party->censuses[party->census_count++ % WEFT_CENSUSES];
    drop_census(party, census);
    *census = (weft_census){WEFT_NEW(weft_row, ranks), number, ranks, .in_rounds = in_rounds};
    double began = processor_seconds();
    for (int rank = 0; rank < ranks; rank++)
        weft_memo_send(party, rank, WEFT_MEMO_ASK, (weft_memo){.number = number}, NULL);
    rest_after(began);
}

void weft_hear_request(weft_batch_group *party, const weft_memo *memo) {
    weft_census *open = find_census(party, memo->number);
    if (open)
        open->outdated |= !party->comm && open->rows[memo->rank].given;
    else if (!weft_site_fabric(&(const weft_fabric *){NULL}))
        begin_census(party, memo->number, memo->in_rounds);
}

// Where no plan can be made, the empty courses leave each rank to its own, and end its doubt.
static void conclude(weft_batch_group *party, weft_census *census) {
    double began = processor_seconds();
    int ranks = weft_batch_group_size(party);
    if (census->portions <= MOST_PORTIONS &&
        !weft_plan_courses(census->rows, ranks, census->in_rounds))
        weft_batch_counters.plans++;
    for (int rank = 0; rank < ranks; rank++) {
        const weft_row *row = &census->rows[rank];
        weft_memo memo = {.key = row->key,
                          .bytes = (uint32_t)(row->course.count * sizeof(weft_leg))};
        if (row->key)
            weft_memo_send(party, rank, WEFT_MEMO_PLAN, memo, row->course.items);
    }
    rest_after(began);
    drop_census(party, census);
    if (census->outdated)
        begin_census(party, census->number, false);
}

void weft_hear_row(weft_batch_group *party, const weft_memo *memo) {
    weft_census *census = find_census(party, memo->number);
    weft_row *row = census ? &census->rows[memo->rank] : NULL;
    if (!row || row->given)
        return;
    *row = (weft_row){.given = true, .host = memo->host, .key = memo->key};
    size_t count = memo->bytes / sizeof(weft_portion);
    census->portions += count;
    if (census->portions <= MOST_PORTIONS)
        WEFT_EXTEND(row->sends, memo + 1, count);
    if (!--census->missing)
        conclude(party, census);
}
