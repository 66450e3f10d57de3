// Bookings under a queue that starts any booked job at any time, and whose jobs end at any time.
#include "plan/calendar.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "base/random.h"
#include "check.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "plan/allocate.h"

enum { JOBS = 12, ROUNDS = 150 };

typedef struct {
    weft_booking booking; // has no hosts while the job is at the gate
    int count;
    double seconds;
} job;

static const weft_fabric *fabric;
static job jobs[JOBS]; // by priority
static uint64_t seed = 1;

static job draw_job(void) {
    bool sensitive = weft_random_below(&seed, 2);
    return (job){.booking = {.class = sensitive ? WEFT_SENSITIVE : WEFT_INSENSITIVE,
                             .exclusive = sensitive && weft_random_below(&seed, 4)},
                 .count = 1 + weft_random_below(&seed, fabric->hosts / 3),
                 .seconds = 1 + weft_random_below(&seed, 100)};
}

static void add_copy(weft_calendar *calendar, weft_booking booking) {
    weft_ints hosts = booking.hosts;
    booking.hosts = (weft_ints){0};
    WEFT_EXTEND(booking.hosts, hosts.items, hosts.count);
    weft_calendar_add(calendar, booking);
}

static void plan(weft_calendar *calendar) {
    WEFT_SCOPED double *opens = WEFT_NEW(double, fabric->hosts);
    weft_calendar_clear(calendar);
    for (job *one = jobs; one < jobs + JOBS; one++) {
        if (one->booking.running)
            add_copy(calendar, one->booking);
    }
    for (job *one = jobs; one < jobs + JOBS; one++) {
        if (one->booking.running)
            continue;
        weft_waiting_job waiting = {.request = {.count = one->count, .class = one->booking.class},
                                    .exclusive = one->booking.exclusive,
                                    .seconds = one->seconds,
                                    .opens = opens};
        free(one->booking.hosts.items);
        one->booking = weft_calendar_find(calendar, &waiting);
        CHECK(!one->booking.hosts.count || one->booking.hosts.count == (size_t)one->count);
        if (!one->booking.hosts.count)
            weft_calendar_keep_clear(calendar, &waiting, one->booking.expected);
        add_copy(calendar, one->booking);
    }
}

static bool share_a_host(const weft_ints *one, const weft_ints *other) {
    for (size_t i = 0; i < one->count; i++) {
        if (bsearch(&one->items[i], other->items, other->count, sizeof(int), weft_compare_ints))
            return true;
    }
    return false;
}

// As Slurm does: jobs share a host unless one of them is exclusive.
static bool can_start(const job *one) {
    for (const job *other = jobs; other < jobs + JOBS; other++) {
        if (other->booking.running && (one->booking.exclusive || other->booking.exclusive) &&
            share_a_host(&one->booking.hosts, &other->booking.hosts))
            return false;
    }
    return one->booking.hosts.count > 0;
}

static void check_isolation(weft_router *router) {
    WEFT_SCOPED const job **users = WEFT_NEW(const job *, fabric->links);
    for (const job *one = jobs; one < jobs + JOBS; one++) {
        const weft_ints *hosts = &one->booking.hosts;
        WEFT_SCOPED weft_ints links = {0};
        for (size_t pair = 0; one->booking.running && pair < hosts->count * hosts->count; pair++)
            CHECK(!weft_find_route(router, hosts->items[pair / hosts->count],
                                   hosts->items[pair % hosts->count], &links));
        for (size_t i = 0; i < links.count; i++) {
            const job *other = users[links.items[i]];
            CHECK(!other || other == one ||
                  (one->booking.class == WEFT_INSENSITIVE &&
                   other->booking.class == WEFT_INSENSITIVE));
            users[links.items[i]] = one;
        }
    }
}

// A few jobs start or end between two plans. Returns how many ended.
static int move_queue(weft_router *router) {
    int ended = 0;
    for (int step = 0; step < JOBS; step++) {
        job *one = &jobs[weft_random_below(&seed, JOBS)];
        if (one->booking.running && weft_random_below(&seed, 2)) {
            free(one->booking.hosts.items);
            memmove(one, one + 1, (size_t)(jobs + JOBS - one - 1) * sizeof *one);
            jobs[JOBS - 1] = draw_job();
            ended++;
        } else if (!one->booking.running && can_start(one)) {
            one->booking.running = true;
            one->booking.start = 0;
            one->booking.end = one->seconds;
            check_isolation(router);
        }
    }
    return ended;
}

static void run_queue(const char *source) {
    weft_fabric *opened;
    const weft_allocation_policy *policy;
    CHECK(!weft_fabric_open(source, &(weft_fabric_options){0}, &opened));
    CHECK(!weft_allocation_policy_find("isolate", &policy));
    fabric = opened;
    weft_router *router = weft_router_make(fabric);
    weft_calendar *calendar = weft_calendar_make(fabric, policy);
    for (int i = 0; i < JOBS; i++)
        jobs[i] = draw_job();
    int ended = 0;
    for (int round = 0; round < ROUNDS; round++) {
        plan(calendar);
        ended += move_queue(router);
    }
    CHECK(ended > ROUNDS / 2);
    for (int i = 0; i < JOBS; i++)
        free(jobs[i].booking.hosts.items);
    weft_calendar_free(calendar);
    weft_router_free(router);
    weft_fabric_free(opened);
}

int main(void) {
    run_queue("fat-tree:leaves=6,hosts=4,spines=2");
    run_queue("fat-tree:leaves=4,hosts=6,spines=1");
    run_queue("fat-tree:k=4");
    run_queue("torus:5x5");
    run_queue("dragonfly:groups=5,routers=2,hosts=2");
    return 0;
}
