// What a job would cost on some hosts: the time that it and the running jobs would lose, as a share
// of its own. Only its class is known, so its traffic is taken to be two exchanges with equal
// chances: one among all its hosts, and one among neighbours in a grid of them in their order.
#pragma once

#include "plan/allocate.h"
#include "plan/allocate/state.h"

typedef struct weft_forecast weft_forecast;

// For the allocator's request, beside its running jobs unless it is to be `alone`.
weft_forecast *weft_forecast_make(weft_allocator *allocator, bool alone);
void weft_forecast_free(weft_forecast *forecast);

// These put the job on hosts, and return the cost there. `hosts` are in rising order.
double weft_forecast_place(weft_forecast *forecast, const int *hosts);
double weft_forecast_swap(weft_forecast *forecast, int leaving, int joining);

const int *weft_forecast_hosts(const weft_forecast *forecast);

// The links that have been followed so far.
long weft_forecast_work(const weft_forecast *forecast);
