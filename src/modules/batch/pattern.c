#include "base/checksum.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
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

weft_pattern *weft_pattern_enter(weft_batch_group *party, uint64_t number,
                                 const weft_batcher *module, const weft_portions *sends,
                                 const weft_portions *receives) {
    uint64_t position = (uint64_t)weft_module_position(&weft_batch_slot, &module->module);
    uint64_t key = hash(receives, hash(sends, position + 1));
    if (party->latest)
        weft_load_learn(party, party->latest, true);
    weft_pattern *found = party->patterns;
    for (weft_pattern *each = found; each < party->patterns + WEFT_PATTERNS; each++) {
        if (found->key != key && (each->key == key || each->used < found->used))
            found = each;
    }
    if (found->key != key) {
        found->key = key;
        found->module = module;
        found->sends.count = found->receives.count = found->course.count = 0;
        WEFT_EXTEND(found->sends, sends->items, sends->count);
        WEFT_EXTEND(found->receives, receives->items, receives->count);
        found->unattended = false;
        found->caution = 0;
    }
    if (found != party->latest) {
        weft_load_learn(party, found, false);
        found->doubted = true;
        found->first = found->last = number;
    }
    found->first = WEFT_MIN(found->first, number);
    found->last = number;
    found->used = ++party->clock;
    double now = weft_seconds();
    party->interval = party->latest ? now - party->began : 0;
    party->began = now;
    return party->latest = found;
}

// A lone send that is known to have the wire to itself is better left alone.
static void set_meter(weft_batch_group *party, weft_meter *meter, const weft_leg *course,
                      size_t count, bool certain) {
    double end = course[count - 1].begin + course[count - 1].seconds;
    double alone = (double)course->bytes / weft_site.bandwidth * (1 + weft_site.headroom);
    party->seconds = fmax(party->seconds, end);
    bool unhindered =
        certain && party->latest->sends.count == 1 && count == 1 && end < 1.01 * alone;
    weft_meter_set(meter, unhindered ? &(weft_leg){0} : course, count);
}

void weft_pattern_steer(weft_batch_group *party, bool outset) {
    const weft_pattern *pattern = party->latest;
    const weft_leg *legs = pattern->course.items;
    double total = weft_portions_bytes(&pattern->sends);
    party->seconds = 0;
    for (size_t i = 0, next = 0; i < pattern->sends.count; i++) {
        const weft_portion *send = &pattern->sends.items[i];
        weft_partner *partner = weft_partner_in(party, send->rank);
        size_t first = next;
        while (next < pattern->course.count && legs[next].rank == send->rank)
            next++;
        if (partner->pattern != pattern)
            continue;
        if (next > first) {
            set_meter(party, &partner->meter, legs + first, next - first,
                      outset && !pattern->doubted);
            continue;
        }
        bool heard;
        weft_leg own = {.seconds = weft_load_seconds(party, send, total, &heard),
                        .bytes = send->bytes};
        set_meter(party, &partner->meter, &own, 1, outset && heard && !pattern->module->led);
    }
}

bool weft_patterns_review(void) {
    weft_poller_remove(weft_patterns_review);
    bool busy = false;
    weft_list_each_of (weft_batch_group, party, &weft_parties, member) {
        // A meter works only inside MPI calls, so it would hold up a batch that is left alone.
        if (party->watching)
            party->latest->unattended = weft_seconds() - party->began > party->seconds / 4;
        if (party->stale && party->latest && !weft_leaving) {
            weft_load_tell(party, &party->latest->receives);
            weft_pattern_steer(party, false);
        }
        busy |= party->stale;
        party->watching = party->stale = false;
    }
    return busy;
}

void weft_pattern_run(weft_batch_group *party) {
    const weft_pattern *pattern = party->latest;
    weft_batch_counters.batches += pattern->sends.count > 0;
    weft_batch_counters.planned += pattern->course.count > 0;
    weft_load_share(party, pattern);
    weft_load_tell(party, &pattern->receives);
    weft_pattern_steer(party, true);
    weft_census_join(party);
    party->watching = pattern->sends.count;
    if (party->watching)
        weft_poller_add(weft_patterns_review);
}
