// Chooses hosts for jobs that wait in another system's queue. That system decides when each starts,
// which may be sooner or later than expected. So under a policy that separates jobs, a booking is
// safe whatever the order: any two jobs either suit the policy side by side, or cannot run together
// because they need the same host. Times are seconds from now.
#pragma once

#include "base/array.h"
#include "plan/allocate.h"

typedef struct {
    weft_ints hosts; // in rising order
    weft_class class;
    bool running;
    bool exclusive; // no other job can run on its hosts beside it
    bool loose;     // it may start on only some of them
    double start, end;
    double expected; // when it should find hosts; before `start` if those are not yet safe to book
} weft_booking;

typedef struct {
    weft_host_request request;
    bool exclusive, loose;
    bool at_once; // only a start now will do
    double seconds;
    const double *opens; // by host: from when the job may use it, or INFINITY for never
    const bool *room;    // by host: the job fits beside those that run there; or NULL
} weft_waiting_job;

typedef struct weft_calendar weft_calendar;

// Whether the policy promises to keep some jobs away from sensitive ones.
bool weft_policy_separates(const weft_allocation_policy *policy);

weft_calendar *weft_calendar_make(const weft_fabric *fabric, const weft_allocation_policy *policy);
void weft_calendar_free(weft_calendar *calendar);
void weft_calendar_clear(weft_calendar *calendar);

// Takes over the booking's hosts. Add the running jobs first, and then the others by priority.
void weft_calendar_add(weft_calendar *calendar, weft_booking booking);

// Finds the hosts on which a job can start soonest, and does not add the booking. If none are safe
// yet, the booking has no hosts.
weft_booking weft_calendar_find(weft_calendar *calendar, const weft_waiting_job *job);

// The same for a job whose hosts cannot be chosen: all that it may use, once any of them are safe.
weft_booking weft_calendar_find_anywhere(weft_calendar *calendar, const weft_waiting_job *job);

// Keeps later jobs from delaying one beyond its expected start: on its hosts, they must end by
// `start`.
void weft_calendar_keep_clear(weft_calendar *calendar, const weft_waiting_job *job, double start);
