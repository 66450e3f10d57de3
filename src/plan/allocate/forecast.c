#include "plan/allocate/forecast.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/fabric.h"
#include "flow/traffic.h"
#include "plan/allocate/paths.h"

enum { AMONG_ALL, AMONG_NEIGHBOURS, EXCHANGES };
enum { MOST_PEERS = 32 };

// By class: the share of its time that a job is taken to communicate.
static const double shares[] = {[WEFT_INSENSITIVE] = 0.03, [WEFT_SENSITIVE] = 0.3};

static const double cost_of_a_hop = 0.06; // between switches, as a share of an exchange's time
static const double weight_of_harm = 1.5; // above 1, since later jobs will want the links too

typedef struct {
    double unit;   // the load of one host's whole traffic; 0 unless it is among the `used`
    double others; // the share of time for which the running jobs keep it busy
    double price;  // the hosts' worth of time that they lose if it is always busy
    int messages[EXCHANGES];
} link_state;

// Each rank sends to `peers` others.
typedef struct {
    int peers;
    int *targets, *sources; // by rank, by peer
    int *hosts;             // by rank; -1 before it is placed
    double strain;          // the sum over links of the eighth power of the time that each needs
    double harm;            // the sum over links of load times price
    long hops;
} exchange;

struct weft_forecast {
    weft_allocator *allocator;
    weft_paths *paths;
    link_state *links;
    weft_ints used; // the links that the job has been laid on
    int count;
    weft_class class;
    exchange exchanges[EXCHANGES];
    int *trial; // by rank
    long work;
};

static double eighth_power(double value) {
    value *= value;
    value *= value;
    return value * value;
}

static void start_exchange(exchange *traffic, int count, int peers) {
    *traffic = (exchange){.peers = peers,
                          .targets = WEFT_NEW(int, (size_t)count *peers),
                          .sources = WEFT_NEW(int, (size_t)count *peers),
                          .hosts = WEFT_NEW(int, count)};
}

// In a large job, evenly spaced shifts stand for all of them.
static void plan_among_all(exchange *traffic, int count) {
    int peers = WEFT_MIN(count - 1, MOST_PEERS);
    start_exchange(traffic, count, peers);
    uint64_t seed = 0;
    for (long peer = 0; peer < peers; peer++) {
        int least = (int)(peer * (count - 1) / peers),
            end = (int)((peer + 1) * (count - 1) / peers);
        int shift = 1 + least + weft_random_below(&seed, end - least);
        for (int rank = 0; rank < count; rank++) {
            int target = rank + shift < count ? rank + shift : rank + shift - count;
            traffic->targets[(long)rank * peers + peer] = target;
            traffic->sources[(long)target * peers + peer] = rank;
        }
    }
}

static void plan_among_neighbours(exchange *traffic, int count) {
    WEFT_FREED_BY(weft_traffic_free) weft_traffic stencil = {0};
    if (weft_traffic_generate("stencil3d:1", count, &stencil)) // too many hosts
        stencil.messages.count = 0;
    start_exchange(traffic, count, (int)(stencil.messages.count / count));
    for (size_t i = 0; i < stencil.messages.count; i++)
        traffic->targets[i] = traffic->sources[i] = stencil.messages.items[i].destination;
}

static void start_job(weft_forecast *forecast, int count, weft_class class) {
    forecast->count = count;
    forecast->class = class;
    forecast->trial = WEFT_NEW(int, count);
    plan_among_all(&forecast->exchanges[AMONG_ALL], count);
    plan_among_neighbours(&forecast->exchanges[AMONG_NEIGHBOURS], count);
}

static void end_job(weft_forecast *forecast) {
    for (int kind = 0; kind < EXCHANGES; kind++) {
        free(forecast->exchanges[kind].targets);
        free(forecast->exchanges[kind].sources);
        free(forecast->exchanges[kind].hosts);
    }
    free(forecast->trial);
}

static double unit_load(const weft_fabric *fabric, int link) {
    return fabric->rate[weft_adapter_link(fabric, 0)] * weft_host_rails(fabric, 0) /
           fabric->rate[link];
}

// Adds a message, or with a `change` of -1 takes it away.
static void lay_message(weft_forecast *forecast, int kind, int from, int to, int change) {
    if (from < 0 || to < 0)
        return;
    exchange *traffic = &forecast->exchanges[kind];
    weft_path path = weft_usual_path(forecast->paths, from, to);
    double part = 1.0 / traffic->peers, strain = 0, harm = 0;
    for (int hop = 0; hop < path.count; hop++) {
        link_state *link = &forecast->links[path.links[hop]];
        if (link->unit == 0) {
            link->unit = unit_load(forecast->allocator->fabric, path.links[hop]);
            WEFT_PUSH(forecast->used, path.links[hop]);
        }
        double load = link->unit * part, time = load * (1 + link->others);
        int before = link->messages[kind], after = link->messages[kind] += change;
        strain += eighth_power(after * time) - eighth_power(before * time);
        harm += load * link->price;
    }
    traffic->strain += strain;
    traffic->harm += change * harm;
    traffic->hops += (long)change * path.count;
    forecast->work += path.count + 1;
}

// Lays again the messages of the ranks that move. Those to one host come together, which suits the
// router.
static void move_ranks(weft_forecast *forecast, int kind, const int *hosts) {
    exchange *traffic = &forecast->exchanges[kind];
    const int *former = traffic->hosts;
    for (int rank = 0; rank < forecast->count; rank++) {
        if (hosts[rank] == former[rank])
            continue;
        for (long i = (long)rank * traffic->peers; i < (rank + 1L) * traffic->peers; i++) {
            int source = traffic->sources[i], target = traffic->targets[i];
            lay_message(forecast, kind, former[source], former[rank], -1);
            lay_message(forecast, kind, hosts[source], hosts[rank], 1);
            if (hosts[target] != former[target])
                continue; // it is laid when its target moves
            lay_message(forecast, kind, former[rank], hosts[target], -1);
            lay_message(forecast, kind, hosts[rank], hosts[target], 1);
        }
    }
    memcpy(traffic->hosts, hosts, forecast->count * sizeof *hosts);
}

// The time of the slowest link or adapter, smoothed so that relieving any busy link is a gain.
static double stretch_of(double strain) {
    return sqrt(sqrt(sqrt(1 + fmax(strain, 0))));
}

static double cost(const weft_forecast *forecast) {
    double share = shares[forecast->class], sum = 0;
    for (int kind = 0; kind < EXCHANGES; kind++) {
        const exchange *traffic = &forecast->exchanges[kind];
        double messages = (double)forecast->count * WEFT_MAX(traffic->peers, 1);
        sum += stretch_of(traffic->strain) - 1;
        sum += cost_of_a_hop * (double)traffic->hops / messages;
        sum += weight_of_harm * traffic->harm / forecast->count;
    }
    return share * sum / EXCHANGES;
}

static void take_job_off(weft_forecast *forecast) {
    for (size_t i = 0; i < forecast->used.count; i++) {
        link_state *link = &forecast->links[forecast->used.items[i]];
        *link = (link_state){.others = link->others, .price = link->price};
    }
    forecast->used.count = 0;
    for (int kind = 0; kind < EXCHANGES; kind++) {
        exchange *traffic = &forecast->exchanges[kind];
        memset(traffic->hosts, -1, forecast->count * sizeof *traffic->hosts);
        traffic->strain = 0;
        traffic->harm = 0;
        traffic->hops = 0;
    }
}

double weft_forecast_place(weft_forecast *forecast, const int *hosts) {
    take_job_off(forecast);
    for (int kind = 0; kind < EXCHANGES; kind++)
        move_ranks(forecast, kind, hosts);
    return cost(forecast);
}

double weft_forecast_swap(weft_forecast *forecast, int leaving, int joining) {
    int count = forecast->count, *trial = forecast->trial;
    const int *hosts = forecast->exchanges[AMONG_ALL].hosts; // whose order does not matter
    for (int rank = 0; rank < count; rank++)
        trial[rank] = hosts[rank] == leaving ? joining : hosts[rank];
    move_ranks(forecast, AMONG_ALL, trial);
    hosts = forecast->exchanges[AMONG_NEIGHBOURS].hosts;
    int kept = 0;
    for (int rank = 0; rank < count; rank++) {
        if (hosts[rank] != leaving)
            trial[kept++] = hosts[rank];
    }
    for (; kept && trial[kept - 1] > joining; kept--)
        trial[kept] = trial[kept - 1];
    trial[kept] = joining;
    move_ranks(forecast, AMONG_NEIGHBOURS, trial);
    return cost(forecast);
}

const int *weft_forecast_hosts(const weft_forecast *forecast) {
    return forecast->exchanges[AMONG_NEIGHBOURS].hosts;
}

long weft_forecast_work(const weft_forecast *forecast) {
    return forecast->work;
}

static weft_expected_load load_on(const weft_forecast *forecast, int index) {
    const link_state *link = &forecast->links[index];
    double load = 0, exposure = 0;
    for (int kind = 0; kind < EXCHANGES; kind++) {
        const exchange *traffic = &forecast->exchanges[kind];
        double own = link->messages[kind] * link->unit / WEFT_MAX(traffic->peers, 1);
        double stretch = stretch_of(traffic->strain);
        load += own / EXCHANGES;
        exposure += stretch * eighth_power(own / stretch) / EXCHANGES;
    }
    return (weft_expected_load){index, (float)load, (float)exposure};
}

// The links must have no others' loads yet.
static void expect_loads(weft_forecast *forecast, weft_spanning_job *job) {
    start_job(forecast, job->count, job->class);
    memcpy(forecast->trial, job->hosts, job->count * sizeof(int));
    qsort(forecast->trial, job->count, sizeof(int), weft_compare_ints);
    weft_forecast_place(forecast, forecast->trial);
    for (size_t i = 0; i < forecast->used.count; i++)
        WEFT_PUSH(job->loads, load_on(forecast, forecast->used.items[i]));
    end_job(forecast);
    job->has_loads = true;
}

static void add_loads(weft_forecast *forecast, const weft_spanning_job *job) {
    double share = shares[job->class];
    for (size_t i = 0; i < job->loads.count; i++) {
        weft_expected_load use = job->loads.items[i];
        forecast->links[use.link].others += share * use.load;
        forecast->links[use.link].price += share * job->count * use.exposure;
    }
}

weft_forecast *weft_forecast_make(weft_allocator *allocator, bool alone) {
    weft_forecast *forecast = WEFT_NEW(weft_forecast, 1);
    forecast->allocator = allocator;
    forecast->paths = weft_allocator_paths(allocator);
    forecast->links = WEFT_NEW(link_state, allocator->fabric->links);
    size_t jobs = alone ? 0 : allocator->spanning.count;
    for (size_t i = 0; i < jobs; i++) {
        if (!allocator->spanning.items[i].has_loads)
            expect_loads(forecast, &allocator->spanning.items[i]);
    }
    for (size_t i = 0; i < jobs; i++)
        add_loads(forecast, &allocator->spanning.items[i]);
    start_job(forecast, allocator->request.count, allocator->request.class);
    return forecast;
}

void weft_forecast_free(weft_forecast *forecast) {
    end_job(forecast);
    free(forecast->links);
    free(forecast->used.items);
    free(forecast);
}
