#include "engine/core/selector.h"

// After LEAST_ROUNDS, a way that cost this many times the best in every round is dropped.
static const float HOPELESS = 1.5f;
enum { LEAST_ROUNDS = 2, REST_GROWTH = 4 };

void weft_selector_init(weft_selector *selector, const weft_selector_rules *rules, int ways,
                        int leader) {
    *selector = (weft_selector){.current = leader,
                                .leader = leader,
                                .rest = rules->first_rest,
                                .interval = rules->first_rest,
                                .count = ways,
                                .rules = rules};
    for (int way = 0; way < ways; way++)
        selector->ways[way].handicap = 1;
}

static void begin_run(weft_selector *selector, int way) {
    selector->current = way;
    selector->calls = 0;
    selector->nanoseconds = selector->bytes = 0;
}

void weft_selector_begin_trial(weft_selector *selector) {
    selector->in_trial = true;
    selector->round = 0;
    selector->spent = 0;
    for (int way = 0; way < selector->count; way++)
        selector->ways[way].dropped = false;
    begin_run(selector, 0);
}

static void rest_with(weft_selector *selector, int leader) {
    const weft_selector_rules *rules = selector->rules;
    int64_t longer = WEFT_MIN(REST_GROWTH * selector->interval, rules->longest_rest);
    selector->interval = leader == selector->leader ? longer : rules->first_rest;
    selector->rest = rules->longest_rest ? selector->interval : INT64_MAX;
    selector->leader = leader;
    selector->in_trial = selector->slowed = false;
    selector->tried = true;
    begin_run(selector, leader);
}

// The first way from `way` on that is still in the trial, or the count of ways.
static int first_from(const weft_selector *selector, int way) {
    while (way < selector->count && selector->ways[way].dropped)
        way++;
    return way;
}

static bool is_alone(const weft_selector *selector, int way) {
    return first_from(selector, 0) == way && first_from(selector, way + 1) == selector->count;
}

static void insert_sorted(float *sorted, int count, float value) {
    for (; count > 0 && sorted[count - 1] > value; count--)
        sorted[count] = sorted[count - 1];
    sorted[count] = value;
}

// Fills `ratios` with a way's cost over another's in each finished round, in rising order.
static void compare(const weft_selector *selector, int way, int other, float *ratios) {
    for (int round = 0; round < selector->round; round++)
        insert_sorted(ratios, round,
                      selector->ways[way].costs[round] / selector->ways[other].costs[round]);
}

static float median_of(const float *sorted, int count) {
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

static int best_way(const weft_selector *selector) {
    int first = first_from(selector, 0), best = first, rounds = selector->round;
    float least = 1;
    for (int way = first; way < selector->count; way = first_from(selector, way + 1)) {
        float ratios[WEFT_MOST_ROUNDS] = {0};
        compare(selector, way, first, ratios);
        float median = median_of(ratios, rounds);
        if (median < least) {
            least = median;
            best = way;
        }
    }
    return best;
}

float weft_selector_cost(const weft_selector *selector, int way) {
    const weft_way *own = &selector->ways[way];
    int rounds = own->dropped ? own->hopeless_rounds : selector->round;
    float costs[WEFT_MOST_ROUNDS] = {0};
    for (int round = 0; round < rounds; round++)
        insert_sorted(costs, round, own->costs[round]);
    return rounds ? median_of(costs, rounds) / own->handicap : 0;
}

static void drop_hopeless(weft_selector *selector, int best) {
    for (int way = first_from(selector, 0); way < selector->count;
         way = first_from(selector, way + 1)) {
        float ratios[WEFT_MOST_ROUNDS] = {0};
        compare(selector, way, best, ratios);
        selector->ways[way].dropped = ratios[0] > HOPELESS;
        selector->ways[way].hopeless_rounds = (uint8_t)selector->round;
    }
}

// One round is enough to confirm what an earlier trial found.
static bool is_decided(weft_selector *selector, int best) {
    if (selector->round < LEAST_ROUNDS)
        return selector->tried && best == selector->leader;
    drop_hopeless(selector, best);
    uint64_t limit = selector->rules->trial_nanoseconds;
    return is_alone(selector, best) || selector->round >= selector->rules->rounds ||
           (limit && selector->spent >= limit);
}

static void next_turn(weft_selector *selector) {
    int next = first_from(selector, selector->current + 1);
    if (next < selector->count) {
        begin_run(selector, next);
        return;
    }
    selector->round++;
    int best = best_way(selector);
    if (is_decided(selector, best))
        rest_with(selector, best);
    else
        begin_run(selector, first_from(selector, 0));
}

bool weft_selector_drop(weft_selector *selector) {
    if (is_alone(selector, selector->current))
        return false;
    selector->ways[selector->current].dropped = true;
    selector->ways[selector->current].hopeless_rounds = 0;
    next_turn(selector);
    return true;
}

// Between trials, the rivals' costs are those of the last one's first round.
static void watch_leader(weft_selector *selector, float cost) {
    int best = selector->leader;
    selector->ways[best].costs[0] = cost;
    for (int way = 0; selector->tried && way < selector->count; way++)
        if (selector->ways[way].costs[0] < selector->ways[best].costs[0])
            best = way;
    if (best != selector->leader && selector->slowed) {
        rest_with(selector, best);
        return;
    }
    selector->slowed = best != selector->leader;
    begin_run(selector, selector->leader);
}

static bool has_run_enough(const weft_selector *selector) {
    const weft_selector_rules *rules = selector->rules;
    int timed = selector->calls - rules->warm_up;
    for (size_t i = 0; i < WEFT_COUNT(rules->enough); i++)
        if (rules->enough[i].calls && timed >= rules->enough[i].calls &&
            selector->nanoseconds >= rules->enough[i].nanoseconds)
            return true;
    return false;
}

bool weft_selector_report(weft_selector *selector, int way, uint64_t nanoseconds, size_t bytes) {
    if (way != selector->current || ++selector->calls <= selector->rules->warm_up)
        return false;
    selector->nanoseconds += WEFT_MAX(nanoseconds, 1);
    selector->bytes += WEFT_MAX(bytes, 1);
    if (!has_run_enough(selector))
        return false;
    weft_way *own = &selector->ways[way];
    float cost = own->handicap * (float)selector->nanoseconds / (float)selector->bytes;
    if (selector->in_trial) {
        own->costs[selector->round] = cost;
        selector->spent += selector->nanoseconds;
        next_turn(selector);
    } else {
        watch_leader(selector, cost);
    }
    return true;
}
