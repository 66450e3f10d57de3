#include "launch/map/map.h"

#include "base/processor_list.h"
#include "base/setting.h"
#include "launch/map/layout.h"

int weft_layout_machine(weft_layout *layout, int host, const weft_machine **machine) {
    weft_host_facts *facts = &layout->facts.items[host];
    if (!facts->machine) {
        const char *description = layout->map->hosts.items[host].machine;
        if (!description && !layout->own_description)
            layout->own_description = weft_machine_describe();
        int index = weft_names_add(&layout->descriptions, description ?: layout->own_description);
        if ((size_t)index == layout->machines.count) {
            WEFT_PUSH(layout->machines, WEFT_NEW(weft_machine, 1));
            WEFT_TRY(weft_machine_read(layout->descriptions.items[index],
                                       layout->machines.items[index]));
        }
        facts->machine = layout->machines.items[index];
    }
    *machine = facts->machine;
    return WEFT_OK;
}

int weft_layout_need(weft_layout *layout, int host, int kind) {
    const weft_machine *machine;
    WEFT_TRY(weft_layout_machine(layout, host, &machine));
    const char *name = layout->map->hosts.items[host].name;
    if (machine->unknown)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot map or bind ranks on %s: %s", name,
                         machine->unknown);
    if (!weft_object_count(machine, kind))
        return weft_fail(WEFT_ERR_INPUT, "hwloc finds no %s on %s", weft_object_name(kind), name);
    return WEFT_OK;
}

int weft_layout_check_size(const weft_layout *layout, int64_t more) {
    if ((int64_t)layout->places.count + more > WEFT_MOST_RANKS)
        return weft_fail(WEFT_ERR_INPUT, "a job has at most %d ranks", WEFT_MOST_RANKS);
    return WEFT_OK;
}

void weft_layout_bind(const weft_machine *machine, const weft_processors *set, weft_place *place) {
    place->processors = CPU_COUNT_S(sizeof *set, set->sets) ? weft_processors_write(set) : NULL;
    place->simulated = place->processors && machine->simulated;
}

static bool deals_without_machines(const weft_layout *layout) {
    if (weft_placement.syntax == WEFT_OPEN_MPI_SYNTAX)
        return false;
    for (size_t i = 0; i < layout->lists.count; i++) {
        const weft_turns *turns = layout->lists.items[i];
        for (const weft_turn *turn = turns->items; turn < turns->items + turns->count; turn++) {
            if (turn->slots == WEFT_SLOT_PER_CPU && !layout->map->hosts.items[turn->host].is_here)
                return false;
        }
    }
    return true;
}

static void renumber_turns(weft_turns *turns, const int *numbers) {
    size_t kept = 0;
    for (size_t i = 0; i < turns->count; i++) {
        weft_turn turn = turns->items[i];
        turn.host = numbers[turn.host];
        if (turn.host >= 0)
            turns->items[kept++] = turn;
    }
    turns->count = kept;
}

// Each host costs a login, so those that can get no rank are forgotten.
static void keep_hosts(weft_layout *layout, const bool *needed) {
    weft_job_map *map = layout->map;
    WEFT_SCOPED int *numbers = WEFT_NEW(int, map->hosts.count);
    size_t kept = 0;
    for (size_t host = 0; host < map->hosts.count; host++) {
        numbers[host] = needed[host] ? (int)kept++ : -1;
        if (!needed[host])
            continue;
        map->hosts.items[numbers[host]] = map->hosts.items[host];
        layout->facts.items[numbers[host]] = layout->facts.items[host];
    }
    map->hosts.count = layout->facts.count = kept;
    for (size_t i = 0; i < layout->lists.count; i++)
        renumber_turns(layout->lists.items[i], numbers);
    for (size_t line = 0; line < layout->line_hosts.count; line++)
        layout->line_hosts.items[line] = numbers[layout->line_hosts.items[line]];
    for (size_t rank = 0; rank < layout->places.count; rank++)
        layout->places.items[rank].host = numbers[layout->places.items[rank].host];
}

static void mark_listed_hosts(const weft_layout *layout, bool *needed) {
    for (size_t i = 0; i < layout->lists.count; i++) {
        const weft_turns *turns = layout->lists.items[i];
        for (size_t turn = 0; turn < turns->count; turn++)
            needed[turns->items[turn].host] = true;
    }
}

// srun starts nothing outside the allocation, and would not say which host is at fault.
static int check_reach(const weft_layout *layout) {
    const weft_job_map *map = layout->map;
    bool by_srun = map->batch_system == WEFT_SLURM && !weft_setting("WEFT_RSH", NULL);
    for (size_t i = 0; i < map->hosts.count; i++) {
        const weft_map_host *host = &map->hosts.items[i];
        if (host->is_here)
            continue;
        if (weft_placement.only_here)
            return weft_fail(WEFT_ERR_INPUT,
                             "-launcher fork starts ranks on this host alone, not on %s",
                             host->name);
        if (by_srun && !layout->facts.items[i].allocated_slots)
            return weft_fail(
                WEFT_ERR_INPUT, "%s is not one of the Slurm job's nodes, %.200s", host->name,
                weft_setting("SLURM_JOB_NODELIST", weft_setting("SLURM_NODELIST", "")));
    }
    return WEFT_OK;
}

int weft_map_choose_hosts(weft_job_map *map) {
    weft_layout *layout = WEFT_NEW(weft_layout, 1);
    *map = (weft_job_map){.layout = layout};
    layout->map = map;
    WEFT_TRY(weft_layout_find_hosts(layout));
    if (weft_launch.show_hosts)
        weft_layout_show_hosts(layout);

    WEFT_SCOPED bool *needed = WEFT_NEW(bool, map->hosts.count);
    if (deals_without_machines(layout)) {
        WEFT_TRY(weft_deal(layout));
        for (size_t rank = 0; rank < layout->places.count; rank++)
            needed[layout->places.items[rank].host] = true;
    } else if (weft_placement.syntax != WEFT_OPEN_MPI_SYNTAX ||
               !weft_open_mpi_foresee(layout, needed)) {
        mark_listed_hosts(layout, needed);
    }
    keep_hosts(layout, needed);
    return check_reach(layout);
}

static void number_places(weft_layout *layout) {
    weft_job_map *map = layout->map;
    map->places = layout->places.items;
    map->size = weft_launch.size = (int)layout->places.count;
    weft_launch.universe = map->universe;
    for (int program = 0; program < weft_launch.program_count; program++)
        weft_launch.programs[program].ranks = 0;
    for (int rank = 0; rank < map->size; rank++) {
        weft_place *place = &map->places[rank];
        place->rank = rank;
        place->local_rank = map->hosts.items[place->host].ranks++;
        weft_launch.programs[place->program].ranks++;
    }
    for (weft_place *place = map->places; place < map->places + map->size; place++)
        place->local_size = map->hosts.items[place->host].ranks;
}

static int bind_dealt_ranks(weft_layout *layout) {
    const weft_job_map *map = layout->map;
    WEFT_SCOPED int *starts = WEFT_NEW(int, map->hosts.count + 1);
    for (size_t host = 0; host < map->hosts.count; host++)
        starts[host + 1] = starts[host] + map->hosts.items[host].ranks;
    WEFT_SCOPED weft_place **by_host = WEFT_NEW(weft_place *, map->size);
    for (weft_place *place = map->places; place < map->places + map->size; place++)
        by_host[starts[place->host] + place->local_rank] = place;
    for (int host = 0; (size_t)host < map->hosts.count; host++) {
        if (map->hosts.items[host].ranks)
            WEFT_TRY(
                weft_bind_host(layout, host, by_host + starts[host], map->hosts.items[host].ranks));
    }
    return WEFT_OK;
}

// Ranks on a simulated machine still share the real one's processors.
static int count_cores(weft_layout *layout, int index) {
    weft_map_host *host = &layout->map->hosts.items[index];
    host->cores = weft_processor_count();
    if (!host->machine)
        return WEFT_OK;
    const weft_machine *machine;
    WEFT_TRY(weft_layout_machine(layout, index, &machine));
    if (!machine->simulated)
        host->cores = machine->thread_count;
    return WEFT_OK;
}

int weft_map_place_ranks(weft_job_map *map) {
    weft_layout *layout = map->layout;
    bool as_open_mpi = weft_placement.syntax == WEFT_OPEN_MPI_SYNTAX;
    if (as_open_mpi)
        WEFT_TRY(weft_open_mpi_place(layout));
    else if (!layout->places.count)
        WEFT_TRY(weft_deal(layout));
    number_places(layout);
    if (weft_launch.input_rank >= map->size)
        return weft_fail(WEFT_ERR_INPUT, "-stdin: there is no rank %d", weft_launch.input_rank);
    if (!as_open_mpi)
        WEFT_TRY(bind_dealt_ranks(layout));
    for (int host = 0; (size_t)host < map->hosts.count; host++)
        WEFT_TRY(count_cores(layout, host));
    weft_layout_show(layout);
    return WEFT_OK;
}
