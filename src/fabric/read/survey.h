// An InfiniBand subnet, as ibnetdiscover and iblinkinfo both describe it. A reader adds cables,
// each from one end or both, and describes the devices. Finishing makes them the draft's nodes.
#pragma once

#include "base/array.h"
#include "base/names.h"
#include "fabric/draft.h"
#include "fabric/text.h"

enum { WEFT_DESCRIPTION = 128 };

typedef struct {
    bool is_switch, cabled;
    bool described;  // it has a record or a line of its own
    uint64_t system; // the GUID of what it is part of, or 0
    char description[WEFT_DESCRIPTION];
    int node; // in the draft
} weft_device;

// One end of a cable, as a line gives it.
typedef struct {
    bool is_switch;
    uint64_t guid;
    unsigned long port, lid;
} weft_plug;

typedef struct {
    weft_text *text;
    weft_fabric *draft; // whose cables join devices until there are nodes
    weft_names guids;
    WEFT_ARRAY(weft_device) devices; // beside `guids`
    weft_names ports;                // "device port": two for each cable, in its order
    int unnamed;                     // adapters
} weft_survey;

// Adds the device if it is new, which may move the others.
weft_device *weft_survey_device(weft_survey *state, const weft_plug *end);
int weft_survey_cable(weft_survey *state, const weft_plug ends[2], double rate);
void weft_survey_finish(weft_survey *state);
void weft_survey_free(weft_survey *state);
