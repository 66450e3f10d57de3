#include <math.h>

#include "base/array.h"
#include "base/base.h"
#include "base/checksum.h"
#include "base/list.h"
#include "engine/coll/batch.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/peer/site.h"
#include "modules/batch/meter.h"
#include "modules/batch/state.h"

bool weft_portions_add(weft_portions *portions, bool receives, int peer, int rank, uint64_t bytes) {
    size_t *place = &weft_partner_of(peer)->place[receives];
    bool new = *place >= portions->count || portions->items[*place].rank != rank;
    if (new) {
        *place = portions->count;
        WEFT_PUSH(*portions, (weft_portion){rank, 0});
    }
    portions->items[*place].bytes += bytes;
    return new;
}

double weft_portions_bytes(const weft_portions *portions) {
    double bytes = 0;
    for (size_t i = 0; i < portions->count; i++)
        bytes += (double)portions->items[i].bytes;
    return bytes;
}

static uint64_t hash(const weft_portions *portions, uint64_t seed) {
    return portions->count
               ? weft_checksum(portions->items, portions->count * sizeof(weft_portion), seed)
               : weft_mix(seed);
}

static weft_pattern *known_or_oldest(weft_batch_group *group, uint64_t key) {
    weft_pattern *oldest = group->patterns;
    for (weft_pattern *each = group->patterns; each < group->patterns + WEFT_PATTERNS; each++) {
        if (each->key == key)
            return each;
        if (each->used < oldest->used)
            oldest = each;
    }
    return oldest;
}

weft_pattern *weft_pattern_enter(weft_batch_group *group, uint64_t number,
                                 const weft_batcher *module, const weft_portions *sends,
                                 const weft_portions *receives) {
    uint64_t position = (uint64_t)weft_module_position(&weft_batch_slot, &module->module);
    uint64_t key = hash(receives, hash(sends, position + 1));
    if (group->latest)
        weft_load_learn(group, group->latest, true);
    if (module == &weft_batch_learned)
        weft_learner_begins_batch();
    weft_pattern *found = known_or_oldest(group, key);
    if (found->key != key) {
        found->key = key;
        found->module = module;
        found->sends.count = found->receives.count = found->course.count = 0;
        WEFT_EXTEND(found->sends, sends->items, sends->count);
        WEFT_EXTEND(found->receives, receives->items, receives->count);
        found->unattended = false;
        found->caution = 0;
    }
    if (found != group->latest) {
        weft_load_learn(group, found, false);
        found->doubted = true;
        found->first = found->last = number;
    }
    found->first = WEFT_MIN(found->first, number);
    found->last = number;
    found->used = ++group->clock;
    double now = weft_seconds();
    group->interval = group->latest ? now - group->began : 0;
    group->began = now;
    group->latest = found;
    return found;
}

// A lone send that is known to have the wire to itself is better left alone.
static void set_meter(weft_batch_group *group, weft_meter *meter, const weft_leg *course,
                      size_t count, bool certain) {
    double end = course[count - 1].begin + course[count - 1].seconds;
    double alone = (double)course->bytes / weft_meter_rate * (1 + weft_site.headroom);
    group->seconds = fmax(group->seconds, end);
    bool unhindered =
        certain && group->latest->sends.count == 1 && count == 1 && end < 1.01 * alone;
    weft_meter_set(meter, unhindered ? &(weft_leg){0} : course, count);
}

void weft_pattern_steer(weft_batch_group *group, bool outset) {
    const weft_pattern *pattern = group->latest;
    const weft_leg *legs = pattern->course.items;
    double total = weft_portions_bytes(&pattern->sends);
    group->seconds = 0;
    for (size_t i = 0, next = 0; i < pattern->sends.count; i++) {
        const weft_portion *send = &pattern->sends.items[i];
        weft_partner *partner = weft_partner_in(group, send->rank);
        size_t first = next;
        while (next < pattern->course.count && legs[next].rank == send->rank)
            next++;
        if (partner->pattern != pattern)
            continue;
        if (next > first) {
            set_meter(group, &partner->meter, legs + first, next - first,
                      outset && !pattern->doubted);
            continue;
        }
        bool heard;
        double adapter_seconds = weft_load_seconds(group, send, total, &heard);
        weft_leg own = {.seconds = pattern->module->pace(send->bytes, adapter_seconds),
                        .bytes = send->bytes};
        bool is_final = outset && heard && !pattern->module->plan;
        set_meter(group, &partner->meter, &own, 1, is_final);
    }
}

void weft_patterns_outdate(void) {
    weft_list_each_of (weft_batch_group, group, &weft_batch_groups, member)
        group->stale = true;
    weft_poller_add(weft_patterns_review);
}

bool weft_patterns_review(void) {
    weft_poller_remove(weft_patterns_review);
    bool busy = false;
    weft_list_each_of (weft_batch_group, group, &weft_batch_groups, member) {
        // A meter works only inside MPI calls, so it would hold up a batch that is left alone.
        if (group->watching)
            group->latest->unattended = weft_seconds() - group->began > group->seconds / 4;
        if (group->stale && group->latest && !weft_leaving) {
            weft_load_tell(group, &group->latest->receives);
            weft_pattern_steer(group, false);
        }
        busy |= group->stale;
        group->watching = group->stale = false;
    }
    return busy;
}

void weft_pattern_run(weft_batch_group *group) {
    const weft_pattern *pattern = group->latest;
    weft_batch_counters.batches += pattern->sends.count > 0;
    weft_batch_counters.planned += pattern->course.count > 0;
    weft_load_share(group, pattern);
    weft_load_tell(group, &pattern->receives);
    weft_pattern_steer(group, true);
    if (pattern->module == &weft_batch_learned)
        weft_learner_checks_length(group->seconds);
    weft_gather_join(group);
    group->watching = pattern->sends.count;
    if (group->watching)
        weft_poller_add(weft_patterns_review);
}
