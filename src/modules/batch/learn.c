// The `learned` module: `local`, at a rate that the job finds for itself.
//
//     off ──losses──► measuring ──a batch──► pacing ──no losses, far above the peak──► off
//
// While it is off, batches are left alone. Measuring takes the highest rate that any rank sees
// delivered. From there, a batch that loses packets cuts the rate, and those that do not raise it.
//
// It is the rate of one rank, not of an adapter, since a rank can count only its own connections.
//
// A batch lasts as long as its slowest sender, so all ranks keep to one rate. Any rank may announce
// a new verdict, which spreads along the job's tree. Verdicts are ordered, and a rank passes on
// only one that prevails over its own, so all end with the same one, whatever crosses on the way.

#include <math.h>

#include "base/base.h"
#include "engine/coll/batch.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/peer/site.h"
#include "engine/peer/tree.h"
#include "modules/batch/delivery.h"
#include "modules/batch/meter.h"
#include "modules/batch/state.h"

// A cut is by half the share of packets that were lost, within these bounds. TCP's own backing off
// hides losses, so cuts in a row also grow.
static const double LEAST_CUT = 0.04, MOST_CUT = 0.25, CUT_GROWTH = 1.3;
static const double MOST_FIRST_CUT = 0.08; // one batch may have lost much by chance

// Each raise is half as large again as the one before.
static const double FIRST_RAISE = 0.01, MOST_RAISE = 0.25;

// A raise that goes too far spoils a batch, so after a cut some clean ones must pass first, and
// more each time that raises have ended in a loss. But not at a rate far below the peak, which
// other traffic has forced, and may not for long.
enum { LEAST_PATIENCE = 8, PATIENCE_GROWTH = 3, MOST_PATIENCE = 72 };
static const double CROWDED_SHARE = 0.7;

// Of the measured peak. Above the first, pacing holds nothing back. Losses that go on below the
// second have some cause that pacing cannot cure.
static const double NEEDLESS_SHARE = 2, USELESS_SHARE = 1.0 / 16;

// Before pacing is tried again, after it came to nothing. The rest doubles each time.
static const double FIRST_REST_SECONDS = 1, LONGEST_REST_SECONDS = 300;

enum { MOST_MEASURED_BATCHES = 8 };

// Short batches may never fill the wire, and the rate rises only between batches. So it is measured
// again for a long one that has so many times the bytes on which it was found.
static const double LONG_SECONDS = 0.1, OUTGROWN = 8;

typedef enum { OFF, RESTING, MEASURING, MEASURED, CUT_BACK } stage;

typedef struct {
    uint32_t era;      // counts the changes of stage, and the cuts
    uint32_t stage;    // within an era, a later one prevails
    uint32_t raises;   // in this era
    uint32_t patience; // clean batches that earn the first raise
    double rate, peak; // in bytes a second, headers included
    double cut;        // the share that began this era
    double seconds;    // that batches must last, alone or together, to count as a clean one
    double bytes;      // that the peak was measured on, or for
} verdict;

static verdict current;
static double pacing_began, era_began, verdict_came; // here
static double clean_seconds;                         // since the verdict came
static uint32_t clean_batches;
static int measured_batches;
static double rest_seconds;

static bool is_pacing(void) {
    return current.stage == MEASURED || current.stage == CUT_BACK;
}

static bool prevails(const verdict *next, const verdict *old) {
    if (next->era != old->era)
        return next->era > old->era;
    if (next->stage != old->stage)
        return next->stage > old->stage;
    if (next->raises != old->raises)
        return next->raises > old->raises;
    return next->stage == MEASURED ? next->rate > old->rate : next->rate < old->rate;
}

static void spread(int except) {
    weft_batch_group *job = &weft_job_batch_group;
    weft_batch_message header = {.kind = WEFT_BATCH_VERDICT, .bytes = sizeof current};
    weft_tree tree = weft_batch_group_tree(job);
    if (tree.node && tree.parent != except)
        weft_batch_send(job, tree.parent, header, &current);
    weft_tree_each_child (distance, tree, WEFT_BINOMIAL) {
        if (tree.node + distance != except)
            weft_batch_send(job, tree.node + distance, header, &current);
    }
}

static void announce_peak(void);

static void adopt(verdict next, int source) {
    bool was_pacing = is_pacing(), stage_changes = next.stage != current.stage;
    verdict_came = weft_seconds();
    era_began = next.era != current.era ? verdict_came : era_began;
    clean_seconds = 0;
    clean_batches = 0;
    current = next;
    pacing_began = was_pacing ? pacing_began : verdict_came;
    if (stage_changes) {
        weft_delivery_reset();
        measured_batches = 0;
    }
    if (stage_changes && current.stage == RESTING)
        rest_seconds = fmin(fmax(2 * rest_seconds, FIRST_REST_SECONDS), LONGEST_REST_SECONDS);
    if (current.stage == MEASURING)
        weft_delivery_sample(announce_peak);
    weft_batch_counters.learned_rate = is_pacing() ? (uint64_t)current.rate : 0;
    weft_meters_suit(is_pacing() ? current.rate : weft_site.bandwidth);
    weft_patterns_outdate();
    spread(source);
    if (is_pacing() != was_pacing)
        weft_hooks.refresh(weft_batch_slot.bit);
}

static void announce(verdict next) {
    adopt(next, weft_self.boot.rank);
}

static void announce_stage(stage entered) {
    announce((verdict){.era = current.era + 1, .stage = entered});
}

static verdict measured_verdict(uint32_t era) {
    weft_delivery_peak peak = weft_delivery_so_far();
    double rate = peak.rate * (1 + weft_site.headroom);
    return (verdict){.era = era,
                     .stage = MEASURED,
                     .rate = rate,
                     .peak = rate,
                     .seconds = peak.seconds / 4,
                     .bytes = fmax(current.bytes, peak.bytes)};
}

static void announce_peak(void) {
    announce(measured_verdict(current.era + 1));
}

static bool makes_sense(const verdict *heard) {
    bool has_rate = heard->stage == MEASURED || heard->stage == CUT_BACK;
    return heard->stage <= CUT_BACK && (!has_rate || (heard->rate > 0 && isfinite(heard->rate)));
}

void weft_hear_verdict(weft_batch_group *group, const weft_batch_message *message) {
    const verdict *heard = (const verdict *)(message + 1);
    if (group->comm || message->bytes != sizeof *heard || !makes_sense(heard) ||
        !prevails(heard, &current))
        return;
    verdict own = measured_verdict(heard->era);
    if (current.stage == MEASURING && heard->stage == MEASURED && prevails(&own, heard))
        announce(own);
    else
        adopt(*heard, message->source);
}

bool weft_learner_takes_batch(void) {
    if (current.stage != OFF && current.stage != RESTING)
        return true;
    bool rests = current.stage == RESTING && weft_seconds() - era_began < rest_seconds;
    if (rests || !weft_delivery_suffers())
        return false;
    announce_stage(MEASURING);
    return true;
}

void weft_learner_begins_batch(void) {
    if (current.stage != MEASURING)
        return;
    if (weft_delivery_so_far().rate > 0)
        announce_peak();
    else if (++measured_batches > MOST_MEASURED_BATCHES)
        announce_stage(RESTING);
    else
        weft_delivery_sample(announce_peak);
}

void weft_learner_checks_length(double seconds) {
    double bytes = seconds * current.rate;
    if (is_pacing() && seconds > LONG_SECONDS && bytes > OUTGROWN * current.bytes)
        announce((verdict){.era = current.era + 1, .stage = MEASURING, .bytes = bytes});
}

static void cut_rate(double lost_share, double batch_seconds) {
    verdict next = {.era = current.era + 1,
                    .stage = CUT_BACK,
                    .peak = current.peak,
                    .seconds = batch_seconds / 2,
                    .bytes = current.bytes};
    bool is_in_a_row = !current.raises && !clean_batches;
    double least = fmax(LEAST_CUT, is_in_a_row ? CUT_GROWTH * current.cut : 0);
    bool follows_a_cut = is_in_a_row && current.stage == CUT_BACK;
    next.cut = fmin(fmax(lost_share / 2, least), follows_a_cut ? MOST_CUT : MOST_FIRST_CUT);
    next.rate = current.rate * (1 - next.cut);
    bool was_too_bold = current.raises && next.rate > CROWDED_SHARE * next.peak;
    next.patience = LEAST_PATIENCE;
    if (was_too_bold)
        next.patience =
            WEFT_MAX(WEFT_MIN(current.patience * PATIENCE_GROWTH, MOST_PATIENCE), LEAST_PATIENCE);
    if (next.rate < USELESS_SHARE * next.peak)
        announce_stage(RESTING);
    else
        announce(next);
}

static void raise_rate(void) {
    verdict next = current;
    next.rate *= 1 + fmin(FIRST_RAISE * pow(1.5, next.raises), MOST_RAISE);
    next.raises++;
    if (next.rate > NEEDLESS_SHARE * next.peak)
        announce_stage(OFF);
    else
        announce(next);
}

// News that came late in the batch is another rank's verdict on this same batch.
void weft_learner_judges_batch(const weft_batch_group *group, double lost_share) {
    if (!is_pacing() || group->seconds == 0 || group->began < pacing_began)
        return;
    double middle = (group->began + weft_seconds()) / 2;
    if (lost_share > 0) {
        if (era_began < middle)
            cut_rate(lost_share, group->seconds);
        return;
    }
    clean_seconds += verdict_came < middle ? group->seconds : 0;
    if (clean_seconds <= current.seconds)
        return;
    clean_seconds = 0;
    if (current.raises || ++clean_batches >= current.patience)
        raise_rate();
}

void weft_learner_relocate(void) {
    pacing_began = era_began = verdict_came = weft_seconds();
    weft_delivery_reset();
    weft_meters_suit(is_pacing() ? current.rate : weft_site.bandwidth);
}

bool weft_learner_is_pacing(void) {
    return is_pacing();
}

// Loads are reckoned at the speed of this rank's adapter.
static double pace_by_verdict(uint64_t bytes, double adapter_seconds) {
    (void)bytes;
    return is_pacing() ? adapter_seconds * weft_site.bandwidth / current.rate : 0;
}

const weft_batcher weft_batch_learned = {
    .module = {.name = "learned",
               .summary = "Paces batches while they lose packets, at a rate that it measures"},
    .pace = pace_by_verdict};
