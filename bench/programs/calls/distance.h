// The distance between two cores: the microseconds that a cache line takes from one to the other,
// with no MPI involved. On a virtual machine it can change within a second.
#pragma once

#include <stdbool.h>

// Both are collective. `page` is a file of zeros that all ranks see. `cores` is empty if each rank
// has a core to itself, and otherwise names two, as in "0 1".
bool open_distance(const char *page, const char *cores);
// The result counts on rank 0.
double measure_distance(void);

double clock_seconds(void);
