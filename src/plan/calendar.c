#include "plan/calendar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "fabric/text.h"

enum { MOST_REPAIRS = 3, TIMES_TRIED_IN_TURN = 8 };

typedef struct {
    weft_booking booking;
    bool wanted;  // the next question to the policy should count it
    bool present; // the allocator counts it
} entry;

typedef struct {
    double free_at;  // when its last job ends
    double promised; // when its first waiting job starts
    double deadline; // by when further jobs must end
    bool busy;
} host_times;

struct weft_calendar {
    const weft_fabric *fabric;
    const weft_allocation_policy *policy;
    bool separates;
    weft_allocator *allocator;
    WEFT_ARRAY(entry) entries;
    host_times *times; // by host
    bool *usable;      // by host, for one question to the policy
    int *chosen;
};

bool weft_policy_separates(const weft_allocation_policy *policy) {
    return weft_begins_with(policy->name, "isolate|group");
}

weft_calendar *weft_calendar_make(const weft_fabric *fabric, const weft_allocation_policy *policy) {
    weft_calendar *calendar = WEFT_NEW(weft_calendar, 1);
    *calendar = (weft_calendar){.fabric = fabric,
                                .policy = policy,
                                .separates = weft_policy_separates(policy),
                                .allocator = weft_allocator_make(fabric),
                                .entries = {WEFT_NEW(entry, 1), 0, 1},
                                .times = WEFT_NEW(host_times, fabric->hosts),
                                .usable = WEFT_NEW(bool, fabric->hosts),
                                .chosen = WEFT_NEW(int, fabric->hosts)};
    weft_calendar_clear(calendar);
    return calendar;
}

static entry *end_of_entries(const weft_calendar *calendar) {
    return calendar->entries.items + calendar->entries.count;
}

static void update_allocator(weft_calendar *calendar) {
    for (entry *job = calendar->entries.items; job < end_of_entries(calendar); job++) {
        const weft_ints *hosts = &job->booking.hosts;
        if (job->present && !job->wanted)
            weft_allocator_release(calendar->allocator, hosts->items, (int)hosts->count,
                                   job->booking.class);
        if (job->wanted && !job->present)
            weft_allocator_take(calendar->allocator, hosts->items, (int)hosts->count,
                                job->booking.class);
        job->present = job->wanted;
    }
}

void weft_calendar_clear(weft_calendar *calendar) {
    for (entry *job = calendar->entries.items; job < end_of_entries(calendar); job++)
        job->wanted = false;
    update_allocator(calendar);
    for (entry *job = calendar->entries.items; job < end_of_entries(calendar); job++)
        free(job->booking.hosts.items);
    calendar->entries.count = 0;
    for (int host = 0; host < calendar->fabric->hosts; host++)
        calendar->times[host] = (host_times){.promised = INFINITY, .deadline = INFINITY};
}

void weft_calendar_free(weft_calendar *calendar) {
    weft_calendar_clear(calendar);
    weft_allocator_free(calendar->allocator);
    free(calendar->entries.items);
    free(calendar->times);
    free(calendar->usable);
    free(calendar->chosen);
    free(calendar);
}

void weft_calendar_add(weft_calendar *calendar, weft_booking booking) {
    for (size_t i = 0; !booking.loose && i < booking.hosts.count; i++) {
        host_times *times = &calendar->times[booking.hosts.items[i]];
        times->free_at = fmax(times->free_at, booking.end);
        times->busy |= booking.running;
        if (!booking.running)
            times->promised = fmin(times->promised, booking.start);
    }
    if (booking.hosts.count > 1)
        WEFT_PUSH(calendar->entries, (entry){.booking = booking});
    else // it uses no link
        free(booking.hosts.items);
}

static bool must_be_apart(const weft_calendar *calendar, const weft_booking *other,
                          const weft_waiting_job *job) {
    bool any_sensitive = other->class == WEFT_SENSITIVE || job->request.class == WEFT_SENSITIVE;
    return calendar->separates && any_sensitive;
}

// Marks the hosts that the job could start on at that time, and says whether there are enough.
static bool mark_usable(weft_calendar *calendar, const weft_waiting_job *job, double start,
                        bool sharing) {
    double end = start + job->seconds;
    int count = 0;
    for (int host = 0; host < calendar->fabric->hosts; host++) {
        const host_times *times = &calendar->times[host];
        bool has_room = !times->busy || (sharing && job->room[host]);
        bool fits_before = has_room && end < times->promised;
        bool available = times->free_at <= start || fits_before;
        calendar->usable[host] = available && job->opens[host] <= start && end <= times->deadline;
        count += calendar->usable[host];
    }
    return count >= job->request.count;
}

// Hosts that are put out of use come back once a job has run on them.
static bool allocate_usable(weft_calendar *calendar, weft_host_request request) {
    weft_allocator *allocator = calendar->allocator;
    WEFT_SCOPED weft_ints usable = {0}, others = {0};
    for (int host = 0; host < calendar->fabric->hosts; host++) {
        if (calendar->usable[host])
            WEFT_PUSH(usable, host);
        else if (weft_allocator_is_idle(allocator, host))
            WEFT_PUSH(others, host);
    }
    weft_allocator_keep_to(allocator, usable.items, (int)usable.count, false);
    bool found = weft_allocate(allocator, calendar->policy, request, calendar->chosen);
    for (size_t i = 0; i < others.count; i++) {
        weft_allocator_take(allocator, &others.items[i], 1, WEFT_INSENSITIVE);
        weft_allocator_release(allocator, &others.items[i], 1, WEFT_INSENSITIVE);
    }
    return found;
}

static bool ask_policy(weft_calendar *calendar, weft_host_request request) {
    // Bookings may overlap, so releasing one may have freed another's hosts.
    for (entry *other = calendar->entries.items; other < end_of_entries(calendar); other++) {
        for (size_t i = 0; other->wanted && i < other->booking.hosts.count; i++)
            calendar->usable[other->booking.hosts.items[i]] = false;
    }
    update_allocator(calendar);
    return allocate_usable(calendar, request);
}

static void mark_only(weft_calendar *calendar, const int *hosts, int count) {
    memset(calendar->usable, 0, calendar->fabric->hosts * sizeof *calendar->usable);
    for (int i = 0; i < count; i++)
        calendar->usable[hosts[i]] = true;
}

static bool has_marked_host(const weft_calendar *calendar, const weft_booking *booking) {
    for (size_t i = 0; i < booking->hosts.count; i++) {
        if (calendar->usable[booking->hosts.items[i]])
            return true;
    }
    return false;
}

// Whether the policy accepts the chosen hosts beside every job that could run at the same time.
// Those jobs are left wanted.
static bool is_safe(weft_calendar *calendar, const weft_waiting_job *job) {
    mark_only(calendar, calendar->chosen, job->request.count);
    for (entry *other = calendar->entries.items; other < end_of_entries(calendar); other++) {
        const weft_booking *booking = &other->booking;
        bool take_turns = (booking->exclusive || job->exclusive) && !booking->loose && !job->loose;
        bool harmless = take_turns || !must_be_apart(calendar, booking, job);
        other->wanted = !harmless || !has_marked_host(calendar, booking);
    }
    return ask_policy(calendar, job->request);
}

static void want_expected(weft_calendar *calendar, const weft_waiting_job *job, double start,
                          bool sharing) {
    for (entry *other = calendar->entries.items; other < end_of_entries(calendar); other++) {
        const weft_booking *booking = &other->booking;
        bool meanwhile = booking->end > start && booking->start < start + job->seconds;
        bool holds_hosts = !booking->loose && !sharing;
        other->wanted = meanwhile && (holds_hosts || must_be_apart(calendar, booking, job));
    }
}

// As weft_host_request defines it, beside the jobs that are wanted.
static double patience_at(const weft_calendar *calendar, const weft_waiting_job *job,
                          double start) {
    double next_end = INFINITY;
    for (entry *other = calendar->entries.items; other < end_of_entries(calendar); other++) {
        if (other->wanted)
            next_end = fmin(next_end, other->booking.end);
    }
    if (job->at_once || !isfinite(next_end))
        return 0;
    return job->seconds / fmax(next_end - start, 1);
}

typedef enum { REFUSED, UNSAFE, SAFE } verdict;

// The policy chooses beside the jobs that are expected to run then. If a job that ends late or
// starts early could spoil that choice, it chooses again with that job counted too.
static verdict try_start(weft_calendar *calendar, const weft_waiting_job *job, double start,
                         bool sharing) {
    if (!mark_usable(calendar, job, start, sharing))
        return REFUSED;
    want_expected(calendar, job, start, sharing);
    weft_host_request request = job->request;
    request.patience = patience_at(calendar, job, start);
    if (!ask_policy(calendar, request))
        return REFUSED;
    if (!calendar->separates || job->request.count == 1)
        return SAFE;
    for (int repairs = 0; !is_safe(calendar, job); repairs++) {
        mark_usable(calendar, job, start, sharing);
        if (repairs == MOST_REPAIRS || !ask_policy(calendar, request))
            return UNSAFE;
    }
    return SAFE;
}

static weft_booking book(const weft_waiting_job *job, double start, const int *hosts, int count) {
    weft_booking booking = {.class = job->request.class,
                            .exclusive = job->exclusive,
                            .loose = job->loose,
                            .expected = start,
                            .start = start,
                            .end = start + job->seconds};
    WEFT_EXTEND(booking.hosts, hosts, (size_t)count);
    return booking;
}

typedef WEFT_ARRAY(double) moments;

static int compare_moments(const void *one, const void *other) {
    double first = *(const double *)one, second = *(const double *)other;
    return (first > second) - (first < second);
}

// The times at which a host or a link comes free, from the first at which enough hosts may have.
static moments list_starts(const weft_calendar *calendar, const weft_waiting_job *job) {
    moments all = {0}, distinct = {0};
    for (int host = 0; host < calendar->fabric->hosts; host++) {
        if (isfinite(job->opens[host]))
            WEFT_PUSH(all, fmax(job->opens[host], calendar->times[host].free_at));
    }
    if (all.count < (size_t)job->request.count) {
        free(all.items);
        return distinct;
    }
    qsort(all.items, all.count, sizeof(double), compare_moments);
    double earliest = all.items[job->request.count - 1];
    for (entry *other = calendar->entries.items; other < end_of_entries(calendar); other++)
        WEFT_PUSH(all, other->booking.end);
    qsort(all.items, all.count, sizeof(double), compare_moments);
    for (size_t i = 0; i < all.count; i++) {
        bool repeated = i && all.items[i] == all.items[i - 1];
        if (all.items[i] >= earliest && !repeated)
            WEFT_PUSH(distinct, all.items[i]);
    }
    free(all.items);
    return distinct;
}

// After the first few times, ever more are skipped; but the last is always tried.
static size_t next_try(size_t tried, size_t count) {
    size_t next = tried + 1 + tried / TIMES_TRIED_IN_TURN * 4;
    return tried + 1 < count ? WEFT_MIN(next, count - 1) : count;
}

weft_booking weft_calendar_find(weft_calendar *calendar, const weft_waiting_job *job) {
    int count = job->request.count;
    if (try_start(calendar, job, 0, false) == SAFE ||
        (job->room && try_start(calendar, job, 0, true) == SAFE))
        return book(job, 0, calendar->chosen, count);
    if (job->at_once)
        return book(job, INFINITY, NULL, 0);
    WEFT_SCOPED moments starts = list_starts(calendar, job);
    double expected = INFINITY;
    for (size_t i = 0; i < starts.count; i = next_try(i, starts.count)) {
        double start = starts.items[i];
        verdict found = start > 0 ? try_start(calendar, job, start, false) : REFUSED;
        if (found == UNSAFE)
            expected = fmin(expected, start);
        if (found == SAFE) {
            weft_booking booking = book(job, start, calendar->chosen, count);
            booking.expected = fmin(expected, start);
            return booking;
        }
    }
    return book(job, expected, NULL, 0);
}

weft_booking weft_calendar_find_anywhere(weft_calendar *calendar, const weft_waiting_job *job) {
    bool safe = true;
    double start = 0;
    for (entry *other = calendar->entries.items; other < end_of_entries(calendar); other++) {
        if (must_be_apart(calendar, &other->booking, job)) {
            safe = false;
            start = fmax(start, other->booking.end);
        }
    }
    int count = 0;
    for (int host = 0; host < calendar->fabric->hosts; host++) {
        if (isfinite(job->opens[host])) {
            calendar->chosen[count++] = host;
            safe &= job->seconds <= calendar->times[host].deadline;
        }
    }
    weft_booking booking = book(job, start, calendar->chosen, safe ? count : 0);
    booking.loose = true;
    return booking;
}

void weft_calendar_keep_clear(weft_calendar *calendar, const weft_waiting_job *job, double start) {
    for (int host = 0; host < calendar->fabric->hosts; host++) {
        if (isfinite(job->opens[host]))
            calendar->times[host].deadline = fmin(calendar->times[host].deadline, start);
    }
}
