// What the `learned` module of batches measures and makes of it, over a link whose counts are made
// up.
#include <math.h>
#include <unistd.h>

#include "base/base.h"
#include "check.h"
#include "engine/channel/channel.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/peer/peer.h"
#include "engine/peer/site.h"
#include "modules/batch/delivery.h"
#include "modules/batch/state.h"

enum { PEER = 1, MESSAGE = 64 << 10, COMPUTE_MICROSECONDS = 60000, EXCHANGES = 4 };
static const double BANDWIDTH = 1e9, LONG_BATCH = 1e12;

static uint64_t arrived;
static uint32_t lost;
static int peaks;

static weft_link_counts count_arrived(weft_link *link) {
    (void)link;
    return (weft_link_counts){.packets = lost, .lost = lost, .arrived = {arrived, arrived}};
}

static void note_peak(void) {
    peaks++;
    weft_delivery_reset();
}

static void receive_after(unsigned microseconds) {
    usleep(microseconds);
    weft_delivery_sample(note_peak);
    arrived += MESSAGE;
    weft_progress();
}

static void receive_until_measured(void) {
    weft_delivery_reset();
    while (weft_delivery_so_far().rate == 0)
        receive_after(1000);
}

static void computing_is_not_taken_for_a_slow_network(void) {
    weft_delivery_reset();
    weft_delivery_sample(note_peak);
    for (int i = 0; i < EXCHANGES; i++) {
        receive_after(COMPUTE_MICROSECONDS);
        CHECK(weft_delivery_so_far().rate == 0);
    }
    CHECK_EQ(peaks, 0);
}

static int peaks_in_lull(void) {
    int before = peaks;
    for (double end = weft_seconds() + 2e-6 * COMPUTE_MICROSECONDS; weft_seconds() < end;) {
        usleep(1000);
        weft_progress();
    }
    return peaks - before;
}

static void a_rank_that_has_finished_announces_nothing(void) {
    receive_until_measured();
    while (!peaks_in_lull())
        continue;
    receive_until_measured();
    weft_leaving = true;
    CHECK_EQ(peaks_in_lull(), 0);
    weft_leaving = false;
}

// The bytes for which a send of MESSAGE is paced.
static double load_under(const weft_batcher *module, double others, struct weft_load heard) {
    weft_pattern pattern = {.module = module};
    weft_batch_group group = {.latest = &pattern, .others.sent = others};
    weft_partner_of(PEER)->heard.entries[0] = heard;
    bool was_heard;
    weft_portion send = {PEER, MESSAGE};
    return round(BANDWIDTH * weft_load_seconds(&group, &send, MESSAGE, &was_heard));
}

static void the_rate_is_that_of_one_rank(void) {
    struct weft_load nothing = {0};
    CHECK(load_under(&weft_batch_learned, 3 * MESSAGE, nothing) == MESSAGE);
    weft_batcher by_adapters = {0};
    CHECK(load_under(&by_adapters, 3 * MESSAGE, nothing) == 4 * MESSAGE);

    // A receiver of two messages, which takes its adapter to be ten times as slow.
    struct weft_load slow = {MESSAGE, .seconds = 20 * MESSAGE / BANDWIDTH, .total = 2 * MESSAGE};
    CHECK(load_under(&weft_batch_learned, 0, slow) == 2 * MESSAGE);
    CHECK(load_under(&by_adapters, 0, slow) == 20 * MESSAGE);
}

static void refresh_nothing(weft_slot_set slots) {
    (void)slots;
}

// If sampling has lapsed, a new batch begins it again.
static void receive_until_paced(void) {
    while (!weft_learner_is_pacing()) {
        lost += 100;
        if (weft_learner_takes_batch())
            weft_learner_begins_batch();
        for (int i = 0; i < EXCHANGES; i++) {
            usleep(1000);
            arrived += MESSAGE;
            weft_progress();
        }
    }
}

static void begin_batch_of(double bytes) {
    weft_learner_checks_length(bytes / (double)weft_batch_counters.learned_rate);
}

static void a_far_longer_batch_is_measured_again(void) {
    weft_self.boot.size = 1; // so that there is nobody to tell
    weft_hooks.refresh = refresh_nothing;
    weft_delivery_reset();
    receive_until_paced();
    begin_batch_of(MESSAGE);
    CHECK(weft_learner_is_pacing());

    begin_batch_of(LONG_BATCH);
    CHECK(!weft_learner_is_pacing());

    // But not for every such batch. Measuring lapses, and is forgotten, if this process is held up.
    do {
        receive_until_paced();
        begin_batch_of(LONG_BATCH);
    } while (!weft_learner_is_pacing());
}

int main(void) {
    static weft_link link = {.count = count_arrived};
    weft_self.boot.size = 2;
    weft_site.bandwidth = BANDWIDTH;
    weft_peers_add(weft_self.boot.size);
    CHECK(!weft_progress_start());
    weft_channel_to(PEER)->link = &link;

    computing_is_not_taken_for_a_slow_network();
    a_rank_that_has_finished_announces_nothing();
    the_rate_is_that_of_one_rank();
    a_far_longer_batch_is_measured_again();
    return 0;
}
