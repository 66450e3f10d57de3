// The choice between the kernel's copy and the channel's, on machines whose costs are made up.
#include "engine/host/selector.h"

#include "check.h"

enum { BYTES = 1000, MANY = 20000 };

// Returns how many of the transfers used the kernel. Times are nanoseconds for BYTES.
static int transfer(weft_selector *contest, int transfers, int kernel_time, int channel_time) {
    int by_kernel = 0;
    for (int i = 0; i < transfers; i++) {
        bool kernel = weft_kernel_is_next(contest);
        weft_cost_note(kernel ? &contest->kernel : &contest->channel,
                       kernel ? kernel_time : channel_time, BYTES);
        by_kernel += kernel;
    }
    return by_kernel;
}

static weft_selector settled(int kernel_time, int channel_time) {
    weft_selector contest = {.interval = WEFT_FIRST_TRIAL};
    transfer(&contest, MANY, kernel_time, channel_time);
    return contest;
}

int main(void) {
    // The loser is tried, but in under 1% of transfers. A narrow lead is not enough for the kernel.
    static const int losing_times[] = {4000, 900};
    for (size_t i = 0; i < WEFT_COUNT(losing_times); i++) {
        weft_selector contest = settled(losing_times[i], 1000);
        int tried = transfer(&contest, MANY, losing_times[i], 1000);
        CHECK(tried > 0 && tried < MANY / 100);
    }
    weft_selector contest = settled(500, 1000);
    int tried = MANY - transfer(&contest, MANY, 500, 1000);
    CHECK(tried > 0 && tried < MANY / 100);

    // One interrupt changes nothing.
    transfer(&contest, 1, 1000000, 1000000);
    CHECK(transfer(&contest, 100, 500, 1000) >= 100 - WEFT_COST_SAMPLES);

    // A leader that slows is dropped within a few transfers, and a loser that improves is found.
    CHECK(transfer(&contest, 30, 4000, 1000) <= 4 * WEFT_COST_SAMPLES);
    transfer(&contest, MANY, 4000, 1000);
    transfer(&contest, WEFT_RAREST_TRIAL + 2 * WEFT_COST_SAMPLES, 500, 1000);
    CHECK(transfer(&contest, 20, 500, 1000) == 20);
    return 0;
}
