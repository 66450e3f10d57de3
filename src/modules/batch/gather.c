// A rank sees only its own part of a batch. When that has changed it requests a plan; the leader
// asks every rank what it sends in the batch of that number, plans, and gives each its course. All
// this goes on beside the batch, which takes up the plan whenever it comes. A request may be
// ignored and a gather may never end: a rank that is still in doubt requests again. Every message
// goes along the group's tree.

#include <stdlib.h>
#include <time.h>

#include "base/array.h"
#include "base/base.h"
#include "engine/coll/batch.h"
#include "engine/core/lock.h"
#include "engine/core/slot.h"
#include "engine/peer/site.h"
#include "engine/peer/tree.h"
#include "modules/batch/meter.h"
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

static void answer(weft_batch_group *group, uint64_t number, const weft_pattern *pattern) {
    weft_batch_message header = {.kind = WEFT_BATCH_ROW,
                                 .number = number,
                                 .key = pattern->key,
                                 .host = weft_site.host,
                                 .bytes = pattern->sends.count * sizeof(weft_portion)};
    weft_batch_send(group, 0, header, pattern->sends.items);
}

static void answer_later(weft_batch_group *group, uint64_t number) {
    group->asked[group->asks++ % WEFT_GATHERS] = number + 1;
}

// NULL if this rank has not come to that batch, or has forgotten it.
static const weft_pattern *pattern_of(const weft_batch_group *group, uint64_t number) {
    const weft_pattern *found = NULL;
    for (int i = 0; i < WEFT_PATTERNS; i++) {
        const weft_pattern *each = &group->patterns[i];
        if (each->used && each->first <= number && number <= each->last)
            found = each;
    }
    return found;
}

// Batches of sends are numbered alike only if ranks make them in unison. So a rank that is not
// about to reach that number tells of its latest, if it still makes any.
static void answer_about_sends(weft_batch_group *group, uint64_t number) {
    const weft_pattern *latest = group->latest;
    bool active = latest && weft_seconds() < group->began + 4 * (group->interval + group->seconds);
    if (!active)
        answer(group, number, &(weft_pattern){0});
    else if (latest->last + 1 == number)
        answer_later(group, number);
    else
        answer(group, number, pattern_of(group, number) ?: latest);
}

// Every rank will come to a collective.
static void answer_about_collective(weft_batch_group *group, uint64_t number) {
    const weft_pattern *found = pattern_of(group, number);
    if (found)
        answer(group, number, found);
    else
        answer_later(group, number);
}

void weft_hear_ask(weft_batch_group *group, const weft_batch_message *message) {
    weft_tree tree = weft_batch_group_tree(group);
    weft_batch_message ask = {.kind = WEFT_BATCH_ASK, .number = message->number};
    weft_tree_each_child (distance, tree, WEFT_BINOMIAL)
        weft_batch_send(group, tree.node + distance, ask, NULL);
    if (group->comm)
        answer_about_collective(group, message->number);
    else
        answer_about_sends(group, message->number);
}

void weft_gather_join(weft_batch_group *group) {
    const weft_pattern *pattern = group->latest;
    for (int i = 0; i < WEFT_GATHERS; i++) {
        if (group->asked[i] == pattern->last + 1) {
            group->asked[i] = 0;
            answer(group, pattern->last, pattern);
            return;
        }
    }
    int ranks = weft_batch_group_size(group);
    bool can_be_planned = pattern->module->plan && weft_site.mapped && ranks <= MOST_RANKS;
    if (!pattern->doubted || !can_be_planned || group->began < group->next_request)
        return;
    group->next_request = group->began + ranks * REQUEST_SECONDS;
    int module = weft_module_position(&weft_batch_slot, &pattern->module->module);
    weft_batch_message request = {
        .kind = WEFT_BATCH_REQUEST, .number = pattern->last, .module = (uint16_t)module};
    weft_batch_send(group, 0, request, NULL);
}

void weft_hear_plan(weft_batch_group *group, const weft_batch_message *message) {
    for (weft_pattern *each = group->patterns; each < group->patterns + WEFT_PATTERNS; each++) {
        if (!each->used || each->key != message->key)
            continue;
        each->doubted = false;
        each->course.count = 0;
        if (each->module->plan)
            WEFT_EXTEND(each->course, message + 1, message->bytes / sizeof(weft_leg));
        if (each == group->latest)
            weft_pattern_steer(group, false);
    }
}

// The leader's.

static weft_batch_gather *find_gather(weft_batch_group *group, uint64_t number) {
    for (int i = 0; i < WEFT_GATHERS; i++) {
        if (group->gathers[i].rows && group->gathers[i].number == number)
            return &group->gathers[i];
    }
    return NULL;
}

static void drop_gather(const weft_batch_group *group, weft_batch_gather *gather) {
    if (!gather->rows)
        return;
    for (int rank = 0; rank < weft_batch_group_size(group); rank++) {
        free(gather->rows[rank].sends.items);
        free(gather->rows[rank].course.items);
    }
    free(gather->rows);
    free(gather->sources);
    gather->rows = NULL;
}

void weft_gathers_clear(weft_batch_group *group) {
    for (int i = 0; i < WEFT_GATHERS; i++)
        drop_gather(group, &group->gathers[i]);
}

static void begin_gather(weft_batch_group *group, uint64_t number, const weft_batcher *module) {
    if (weft_seconds() < rested)
        return;
    int ranks = weft_batch_group_size(group);
    weft_batch_gather *gather = &group->gathers[group->gather_count++ % WEFT_GATHERS];
    drop_gather(group, gather);
    *gather = (weft_batch_gather){.rows = WEFT_NEW(weft_batch_row, ranks),
                                  .sources = WEFT_NEW(struct weft_row_source, ranks),
                                  .module = module,
                                  .number = number,
                                  .missing = ranks};
    double began = processor_seconds();
    weft_batch_send(group, 0, (weft_batch_message){.kind = WEFT_BATCH_ASK, .number = number}, NULL);
    rest_after(began);
}

// A default that the build has left out of the slot has no position there.
static const weft_batcher *module_at(int position) {
    if (position >= weft_batch_slot.count)
        return (const weft_batcher *)weft_batch_default();
    return (const weft_batcher *)weft_batch_slot.modules[position];
}

static void load_fabric(const void *unused) {
    (void)unused;
    weft_site_load_fabric();
}

// While other threads could be held up, it is read later, for the request that follows.
static bool has_fabric(void) {
    if (weft_site_fabric())
        return true;
    if (!weft_lock_can_defer())
        return !weft_site_load_fabric();
    weft_lock_defer(load_fabric, "", 1);
    return false;
}

void weft_hear_request(weft_batch_group *group, const weft_batch_message *message) {
    weft_batch_gather *open = find_gather(group, message->number);
    if (open) {
        open->outdated |= !group->comm && open->sources[message->source].answered;
        return;
    }
    const weft_batcher *module = module_at(message->module);
    if (module->plan && has_fabric())
        begin_gather(group, message->number, module);
}

// Where no plan can be made, the empty courses leave each rank to its own, and end its doubt.
static void conclude(weft_batch_group *group, weft_batch_gather *gather) {
    double began = processor_seconds();
    int ranks = weft_batch_group_size(group);
    bool together = group->comm;
    bool planned =
        gather->portions <= MOST_PORTIONS && !gather->module->plan(gather->rows, ranks, together);
    weft_batch_counters.plans += planned;
    for (int rank = 0; rank < ranks; rank++) {
        const weft_course *course = &gather->rows[rank].course;
        weft_batch_message header = {.kind = WEFT_BATCH_PLAN,
                                     .key = gather->sources[rank].key,
                                     .bytes = planned ? course->count * sizeof(weft_leg) : 0};
        if (header.key)
            weft_batch_send(group, rank, header, course->items);
    }
    rest_after(began);
    drop_gather(group, gather);
    if (gather->outdated)
        begin_gather(group, gather->number, gather->module);
}

void weft_hear_row(weft_batch_group *group, const weft_batch_message *message) {
    weft_batch_gather *gather = find_gather(group, message->number);
    if (!gather || gather->sources[message->source].answered)
        return;
    gather->sources[message->source] = (struct weft_row_source){true, message->key};
    weft_batch_row *row = &gather->rows[message->source];
    row->host = message->host;
    size_t count = message->bytes / sizeof(weft_portion);
    gather->portions += count;
    if (gather->portions <= MOST_PORTIONS)
        WEFT_EXTEND(row->sends, message + 1, count);
    if (!--gather->missing)
        conclude(group, gather);
}
