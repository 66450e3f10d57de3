#include "control/choice/observation.h"

#include <math.h>

#include "control/policy/rule.h"
#include "engine/core/progress.h"

enum { PERSUASIVE = 3 }; // samples in a row that move a value

weft_observation weft_own_depth = {.value = NAN};
bool weft_own_depth_wanted;
weft_poller *weft_sampler;

// The band narrows towards the ends of a share, where rules draw fine lines such as `loss > 1%`.
bool weft_observation_add(weft_observation *observation, weft_fact fact, double sample) {
    double value = observation->value;
    double band = fact == WEFT_FACT_DEPTH ? value / 4 + 1 : fmin(value, 1 - value) / 4 + 0.002;
    int side = sample > value + band ? 1 : sample < value - band ? -1 : 0;
    observation->run = (int8_t)(side * observation->run > 0 ? observation->run + side : side);
    if (!isnan(value) && side * observation->run < PERSUASIVE)
        return false;
    weft_shown_copy(observation, &(weft_observation){.value = (float)sample}, sizeof *observation);
    return true;
}

double weft_observed(weft_channel_record *record, weft_fact fact) {
    if (fact != WEFT_FACT_COMPRESSIBILITY)
        weft_poller_add(weft_sampler);
    if (!record) {
        weft_own_depth_wanted |= fact == WEFT_FACT_DEPTH;
        return fact == WEFT_FACT_DEPTH ? weft_own_depth.value : NAN;
    }
    record->wanted |= 1u << fact;
    return record->observations[fact].value;
}
