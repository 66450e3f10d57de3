#include "launch/map/map.h"

#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "base/names.h"
#include "base/processor_list.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "launch/map/machine.h"
#include "launch/mpiexec/launch.h"

static char own_host[HOST_NAME_MAX + 1];

static int slurm_number(const char *variable) {
    return (int)strtol(weft_setting(variable, "0"), NULL, 10);
}

// A task that srun started beside others has its own host and no more.
static bool in_allocation(void) {
    return weft_setting("SLURM_JOB_ID", NULL) && slurm_number("SLURM_STEP_NUM_TASKS") <= 1;
}

// A program without hosts of its own takes its turn on those of the first.
static const weft_hosts *hosts_of(int program) {
    const weft_hosts *own = &weft_launch.programs[program].hosts;
    return own->count ? own : &weft_launch.programs[0].hosts;
}

static int turn_length(const weft_listed_host *host) {
    if (weft_launch.ranks_per_host)
        return weft_launch.ranks_per_host;
    return host->ranks ? host->ranks : 1;
}

static int64_t default_size(const weft_hosts *hosts) {
    int64_t size = 0;
    for (size_t i = 0; i < hosts->count; i++)
        size += turn_length(&hosts->items[i]);
    if (size)
        return size;
    if (weft_launch.program_count > 1)
        return 1;
    int nodes = in_allocation() ? WEFT_MAX(slurm_number("SLURM_JOB_NUM_NODES"), 1) : 1;
    if (weft_launch.ranks_per_host)
        return (int64_t)nodes * weft_launch.ranks_per_host;
    return in_allocation() ? WEFT_MAX(slurm_number("SLURM_NTASKS"), nodes) : weft_processor_count();
}

// As in Open MPI, the universe is the slots that the job was given, however many it uses.
static int count_slots(void) {
    int64_t slots = 0;
    for (int i = 0; i < weft_launch.program_count; i++) {
        const weft_hosts *hosts = &weft_launch.programs[i].hosts;
        for (size_t host = 0; host < hosts->count; host++)
            slots += hosts->items[host].ranks ?: turn_length(&hosts->items[host]);
    }
    if (!slots && in_allocation())
        slots = slurm_number("SLURM_NTASKS") ?: slurm_number("SLURM_JOB_NUM_NODES");
    return slots > 0 ? (int)WEFT_MIN(slots, WEFT_MOST_RANKS) : weft_processor_count();
}

// By name alone, since a resolver may hang or not know this host.
static bool is_here(const char *name) {
    size_t unqualified = strcspn(own_host, ".");
    return !strcasecmp(name, own_host) || !strcmp(name, "127.0.0.1") ||
           (strlen(name) == unqualified && !strncasecmp(name, own_host, unqualified));
}

static int add_host(weft_job_map *map, const char *name) {
    static weft_names names;
    bool here = is_here(name) || !strcasecmp(name, "localhost");
    int index = weft_names_add(&names, here ? own_host : name);
    if ((size_t)index == map->hosts.count)
        WEFT_PUSH(map->hosts, (weft_map_host){.name = names.items[index], .is_here = here});
    return index;
}

int weft_map_choose_hosts(weft_job_map *map) {
    gethostname(own_host, sizeof own_host - 1);
    *map = (weft_job_map){.batch_system = in_allocation() ? WEFT_SLURM : WEFT_NO_ALLOCATION};
    for (int i = 0; i < weft_launch.program_count; i++) {
        int64_t ranks = weft_launch.programs[i].ranks ?: default_size(hosts_of(i));
        if (map->size + ranks > WEFT_MOST_RANKS)
            return weft_fail(WEFT_ERR_INPUT, "a job has at most %d ranks", WEFT_MOST_RANKS);
        weft_launch.programs[i].ranks = (int)ranks;
        map->size += (int)ranks;
    }
    weft_hosts *first = &weft_launch.programs[0].hosts;
    if (in_allocation() && !first->count && slurm_number("SLURM_JOB_NUM_NODES") > 1)
        WEFT_TRY(weft_hosts_add_list(first, weft_setting("SLURM_JOB_NODELIST", "")));
    map->places = WEFT_NEW(weft_place, map->size);
    const weft_hosts *hosts = NULL;
    int turn = 0, taken = 0, rank = 0;
    for (int program = 0; program < weft_launch.program_count; program++) {
        if (hosts != hosts_of(program))
            turn = taken = 0;
        hosts = hosts_of(program);
        for (int i = 0; i < weft_launch.programs[program].ranks; i++, rank++) {
            int host = add_host(map, hosts->count ? hosts->items[turn].name : own_host);
            map->places[rank] =
                (weft_place){rank, program, host, .local_rank = map->hosts.items[host].ranks++};
            if (hosts->count && ++taken == turn_length(&hosts->items[turn])) {
                turn = (turn + 1) % (int)hosts->count;
                taken = 0;
            }
        }
    }
    return WEFT_OK;
}

static int bind_host(weft_job_map *map, int index) {
    weft_map_host *host = &map->hosts.items[index];
    int kind = -1;
    bool unbound = weft_launch.binding && !strcasecmp(weft_launch.binding, "none");
    if (weft_launch.binding && !unbound) {
        kind = weft_find_choice(weft_launch.binding,
                                "socket|numa|l3cache|l2cache|l1cache|core|hwthread", ":");
        if (kind < 0)
            return weft_fail(WEFT_ERR_INPUT, "-bind-to: '%s' is not a kind of object",
                             weft_launch.binding);
    }
    unbound |= kind < 0 && host->ranks < 2;
    if (!host->machine)
        host->machine = unbound ? weft_machine_count_only("") : weft_machine_describe();
    WEFT_FREED_BY(weft_machine_free) weft_machine machine;
    WEFT_TRY(weft_machine_read(host->machine, &machine));
    host->cores = machine.simulated ? weft_processor_count() : machine.thread_count;
    if (machine.unknown && kind >= 0)
        return weft_fail(WEFT_ERR_SYSTEM, "-bind-to: %s", machine.unknown);
    if (unbound || machine.unknown || (kind < 0 && host->ranks > machine.thread_count))
        return WEFT_OK;
    WEFT_SCOPED weft_threads *shares = WEFT_NEW(weft_threads, host->ranks);
    weft_machine_share(&machine, host->ranks, shares);
    for (weft_place *place = map->places; place < map->places + map->size; place++) {
        if (place->host != index)
            continue;
        weft_threads share = shares[place->local_rank];
        int object = kind < 0 ? -1 : weft_object_holding(&machine, kind, share.first);
        weft_processors set = {0};
        weft_machine_add(&machine, object < 0 ? share : machine.objects[kind].items[object], &set);
        place->processors = weft_processors_write(&set);
        place->simulated = machine.simulated;
    }
    return WEFT_OK;
}

int weft_map_place_ranks(weft_job_map *map) {
    weft_launch.size = map->size;
    map->universe = weft_launch.universe = weft_launch.universe ?: count_slots();
    if (weft_launch.input_rank >= map->size)
        return weft_fail(WEFT_ERR_INPUT, "-stdin: there is no rank %d", weft_launch.input_rank);
    for (size_t host = 0; host < map->hosts.count; host++)
        WEFT_TRY(bind_host(map, (int)host));
    for (weft_place *place = map->places; place < map->places + map->size; place++) {
        place->local_size = map->hosts.items[place->host].ranks;
        if (weft_launch.report_binding && place->processors)
            fprintf(stderr, "mpiexec: rank %d is bound to processors %s%s\n", place->rank,
                    place->processors, place->simulated ? " of a simulated machine" : "");
    }
    return WEFT_OK;
}
