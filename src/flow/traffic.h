// Who sends how much to whom. All zeros is traffic with no messages.
#pragma once

#include "base/array.h"
#include "base/names.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

enum { WEFT_MAX_MESSAGES = 1 << 25, WEFT_MAX_RANKS = 1 << 24 };

typedef struct {
    int source, destination; // ranks
    double bytes;
    double start; // seconds
} weft_demand;

typedef struct {
    WEFT_ARRAY(weft_demand) messages;
    int ranks;              // above every source and destination
    bool has_share;         // whether the source gave `share`
    double share;           // of the job's time that is spent communicating
    bool by_host;           // the source named hosts, and the ranks are their numbers
    bool partial;           // it was recorded from a job that had not reached its end
    weft_names assumptions; // sentences about how the source was understood
} weft_traffic;

int weft_traffic_add(weft_traffic *traffic, weft_demand message);
void weft_traffic_free(weft_traffic *traffic);

// Whether `source` has the form of a pattern, such as `alltoall:64KiB`.
bool weft_is_pattern(const char *source);

// Fills empty traffic with a pattern over that many ranks.
int weft_traffic_generate(const char *source, int ranks, weft_traffic *traffic);

// Reads a table of messages, a matrix of bytes, or Open MPI's monitoring output. Hosts' names are
// looked up in `fabric`. This is in files/, and needs Jansson; the rest of the folder needs only
// the C library.
int weft_traffic_read(weft_text *text, const weft_fabric *fabric, weft_traffic *traffic);

// The same for a file. Open MPI writes one for each rank, NAME.RANK.prof, and all those of a job
// are read if `path` is one of them, their NAME, or their folder.
int weft_traffic_open(const char *path, const weft_fabric *fabric, weft_traffic *traffic);
