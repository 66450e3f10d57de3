// Turns a whole batch into each rank's course. The engine and src/flow both have messages and
// flows, so this header stands between them and includes neither.
#pragma once

#include "base/array.h"

// What one rank exchanges with another in a batch.
typedef struct {
    int64_t rank;
    uint64_t bytes;
} weft_portion;

typedef WEFT_ARRAY(weft_portion) weft_portions;

// Bytes that leave at an even rate. Times are seconds since the sender began its batch.
typedef struct {
    double begin, seconds;
    uint64_t bytes;
    int64_t send; // which of its sender's portions they belong to
} weft_stretch;

typedef WEFT_ARRAY(weft_stretch) weft_course;

typedef struct {
    bool given;
    int host;     // in the fabric, or -1
    uint64_t key; // by which its rank knows it
    weft_portions sends;
    weft_course course;
} weft_row;

// Fills in the course of each rank's row. Fails if some pair has no route.
typedef int weft_planner(weft_row *rows, int ranks);

weft_planner weft_plan_paced, weft_plan_rounds;
