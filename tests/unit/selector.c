// Choosing the fastest way by timing, on machines whose costs are made up.
#include "engine/core/selector.h"

#include "base/base.h"
#include "check.h"

enum { BYTES = 1000, MANY = 20000, RUN = 4, LONGEST_REST = 1024 };
enum { USUAL, RIVAL };

static const weft_selector_rules repeated = {.warm_up = RUN / 2,
                                             .enough = {{.calls = RUN / 2}},
                                             .rounds = 3,
                                             .first_rest = 32,
                                             .longest_rest = LONGEST_REST};

// Returns how many of the calls used the rival. Times are nanoseconds for BYTES.
static int call(weft_selector *selector, int calls, int rival_time, int usual_time) {
    int by_rival = 0;
    for (int i = 0; i < calls; i++) {
        int way = weft_selector_next(selector, 1);
        weft_selector_report(selector, way, way == RIVAL ? rival_time : usual_time, BYTES);
        by_rival += way == RIVAL;
    }
    return by_rival;
}

static weft_selector after_many(int rival_time, int usual_time) {
    weft_selector selector;
    weft_selector_init(&selector, &repeated, 2, USUAL);
    selector.ways[RIVAL].handicap = 4.0f / 3;
    call(&selector, MANY, rival_time, usual_time);
    return selector;
}

static void repeated_trials(void) {
    // The loser is tried, but in under 1% of calls. A narrow lead does not make up for a handicap.
    static const int losing_times[] = {4000, 900};
    for (size_t i = 0; i < WEFT_COUNT(losing_times); i++) {
        weft_selector selector = after_many(losing_times[i], 1000);
        int tried = call(&selector, MANY, losing_times[i], 1000);
        CHECK(tried > 0 && tried < MANY / 100);
    }
    weft_selector selector = after_many(500, 1000);
    int tried = MANY - call(&selector, MANY, 500, 1000);
    CHECK(tried > 0 && tried < MANY / 100);

    // One interrupt changes nothing.
    call(&selector, 1, 1000000, 1000000);
    CHECK(call(&selector, 100, 500, 1000) >= 100 - RUN);

    // A leader that slows is dropped within a few calls, and a loser that improves is found.
    CHECK(call(&selector, 30, 4000, 1000) <= 4 * RUN);
    call(&selector, MANY, 4000, 1000);
    call(&selector, LONGEST_REST + 2 * RUN * repeated.rounds, 500, 1000);
    CHECK(call(&selector, 20, 500, 1000) == 20);
}

// The machine's speed drifts between rounds, one run is spoilt, and one way cannot serve.
static void one_trial_of_many_ways(uint64_t seed) {
    enum { WAYS = 6 };
    static const weft_selector_rules once = {.enough = {{.calls = 1}}, .rounds = WEFT_MOST_ROUNDS};
    int best = (int)random_below(&seed, WAYS);
    int useless = (best + 1 + (int)random_below(&seed, WAYS - 1)) % WAYS;
    int spoilt = (int)random_below(&seed, 3 * WAYS), runs = 0;
    weft_selector selector;
    weft_selector_init(&selector, &once, WAYS, 0);
    weft_selector_begin_trial(&selector);
    for (; selector.in_trial; runs++) {
        int way = selector.current;
        uint64_t time =
            (uint64_t)(way == best ? 1000 : 1100 + 150 * way) * (1 + selector.round % 3);
        if (way == useless)
            CHECK(weft_selector_drop(&selector));
        else
            CHECK(weft_selector_report(&selector, way, runs == spoilt ? 50 * time : time, BYTES));
    }
    CHECK_EQ(weft_selector_next(&selector, MANY), best);
    CHECK(!selector.in_trial && runs < WAYS * WEFT_MOST_ROUNDS);
}

int main(void) {
    repeated_trials();
    for (uint64_t seed = 0; seed < 500; seed++)
        one_trial_of_many_ways(seed);
    return 0;
}
