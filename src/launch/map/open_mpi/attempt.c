// Each version's defaults, and the order in which the versions are tried.
#include "launch/map/open_mpi/attempt.h"

// The rules as they were given.
static const weft_open_mpi_rules *const stated = &weft_placement.open_mpi;

// Open MPI's defaults for a job of up to this many ranks are those for timing a pair of them.
enum { SMALL_JOB = 2 };

// In version 5, the modifier HWTCPUS leaves the slots at one for each core. Weft counts threads
// when those are too few.
static bool has_slot_per_thread(const weft_open_mpi_rules *rules) {
    if (weft_placement.given[WEFT_THREADS_AS_CPUS].value)
        return true;
    if (!rules->version_5 && stated->binder == WEFT_BIND_OBJECT &&
        stated->bind_kind == WEFT_PART_THREAD)
        return true;
    return stated->threads_as_cpus && rules->oversubscribe && !stated->oversubscribe;
}

static int slots_of(const weft_attempt *attempt, const weft_turn *turn,
                    const weft_machine *machine) {
    int kind = has_slot_per_thread(&attempt->rules) ? WEFT_PART_THREAD : WEFT_PART_CORE;
    int cpus = weft_object_count(machine, kind);
    if (weft_placement.ranks_per_host)
        return weft_placement.ranks_per_host;
    if (turn->slots == WEFT_SLOT_PER_CPU)
        return cpus;
    if (turn->slots || !turn->in_file)
        return WEFT_MAX(turn->slots, 1);
    return attempt->layout->facts.items[turn->host].allocated_slots ?: cpus;
}

static int make_node(const weft_attempt *attempt, const weft_turn *turn, weft_node *node) {
    *node = (weft_node){turn->host, .most_slots = turn->most_slots};
    WEFT_TRY(weft_layout_machine(attempt->layout, turn->host, &node->machine));
    node->slots = slots_of(attempt, turn, node->machine);
    return WEFT_OK;
}

static int make_nodes(const weft_attempt *attempt, int program, weft_nodes *nodes) {
    WEFT_SCOPED weft_turns turns =
        weft_layout_merge(attempt->layout, attempt->layout->turns[program]);
    nodes->count = 0;
    for (size_t i = 0; i < turns.count; i++) {
        weft_node node;
        WEFT_TRY(make_node(attempt, &turns.items[i], &node));
        WEFT_PUSH(*nodes, node);
    }
    return WEFT_OK;
}

static int64_t size_of(int program, const weft_nodes *nodes) {
    int64_t size = 0;
    for (const weft_node *node = nodes->items; node < nodes->items + nodes->count; node++) {
        if (stated->mapper == WEFT_MAP_PATTERN)
            size += (int64_t)stated->per_object *
                    WEFT_MAX(weft_object_count(node->machine, stated->map_kind), 1);
        else
            size += node->slots;
    }
    // As under Weft's own rules, one of several programs on this host alone has one rank.
    bool gets_one = weft_launch.program_count > 1 && stated->mapper != WEFT_MAP_PATTERN &&
                    nodes->count == 1 && !weft_launch.programs[program].hosts.count;
    return weft_launch.programs[program].ranks ?: gets_one ? 1 : size;
}

static int large_job_kind(const weft_machine *machine) {
    if (weft_object_count(machine, WEFT_PART_NUMA))
        return WEFT_PART_NUMA;
    return weft_object_count(machine, WEFT_PART_SOCKET) ? WEFT_PART_SOCKET : WEFT_PART_HOST;
}

static void choose_mapping(weft_open_mpi_rules *rules, int64_t size, const weft_machine *machine) {
    if (rules->mapper == WEFT_MAP_OBJECT || rules->mapper == WEFT_MAP_PATTERN)
        return;
    rules->map_kind = WEFT_PART_HOST;
    if (rules->mapper != WEFT_MAP_DEFAULT) {
        rules->span = false;
        return;
    }
    bool is_small = size <= SMALL_JOB && rules->cpus_per_rank <= 1;
    if (rules->cpus_per_rank > 1 && rules->version_5) {
        rules->mapper = WEFT_MAP_SLOT;
        return;
    }
    rules->mapper = WEFT_MAP_OBJECT;
    if (rules->version_5)
        rules->map_kind =
            rules->binder == WEFT_BIND_OBJECT ? rules->bind_kind : weft_cpu_kind(rules);
    else
        rules->map_kind = is_small ? weft_cpu_kind(rules) : large_job_kind(machine);
}

static void choose_binding(weft_attempt *attempt, int64_t size, const weft_machine *machine) {
    weft_open_mpi_rules *rules = &attempt->rules;
    bool has_width = rules->cpus_per_rank > 0;
    if (rules->map_kind == WEFT_PART_THREAD && rules->version_5)
        rules->threads_as_cpus = true;

    if (rules->binder != WEFT_BIND_DEFAULT || rules->mapper == WEFT_MAP_CPU_LIST)
        return;
    rules->binder = WEFT_BIND_OBJECT;
    attempt->binds_by_default = !has_width;
    if (rules->version_5 && stated->oversubscribe && rules->cpus_per_rank <= 1)
        rules->binder = WEFT_BIND_NONE;
    rules->overload |= !rules->version_5 && stated->oversubscribe;
    bool follows_mapping =
        rules->version_5 ? rules->map_kind != WEFT_PART_HOST : stated->mapper == WEFT_MAP_OBJECT;
    if (follows_mapping && !has_width)
        rules->bind_kind = rules->map_kind;
    else if (has_width || size <= SMALL_JOB)
        rules->bind_kind = weft_cpu_kind(rules);
    else
        rules->bind_kind = large_job_kind(machine);
}

static void choose_ranking(weft_open_mpi_rules *rules) {
    if (rules->ranker != WEFT_RANK_DEFAULT)
        return;
    if (rules->mapper == WEFT_MAP_NODE)
        rules->ranker = WEFT_RANK_NODE;
    else if (rules->version_5)
        rules->ranker = rules->span ? WEFT_RANK_SPAN : WEFT_RANK_FILL;
    else if (rules->mapper == WEFT_MAP_OBJECT)
        rules->ranker = WEFT_RANK_OBJECT;
}

static void choose_defaults(weft_attempt *attempt, int64_t size, const weft_machine *machine) {
    if (stated->binder == WEFT_BIND_OBJECT && stated->bind_kind == WEFT_PART_THREAD)
        attempt->rules.threads_as_cpus = true;
    choose_mapping(&attempt->rules, size, machine);
    choose_binding(attempt, size, machine);
    choose_ranking(&attempt->rules);
}

static int map_programs(weft_attempt *attempt) {
    const weft_layout *layout = attempt->layout;
    WEFT_SCOPED weft_nodes first = {0}, own = {0};
    WEFT_TRY(make_nodes(attempt, 0, &first));
    int64_t size = 0;
    for (int program = 0; program < weft_launch.program_count; program++)
        size += weft_launch.programs[program].ranks ?: size_of(program, &first);
    choose_defaults(attempt, size, first.items[0].machine);

    for (int program = 0; program < weft_launch.program_count; program++) {
        weft_nodes *nodes = layout->turns[program] == layout->turns[0] ? &first : &own;
        if (nodes == &own && layout->turns[program] != layout->turns[program - 1])
            WEFT_TRY(make_nodes(attempt, program, &own));
        int64_t wanted = size_of(program, nodes);
        WEFT_TRY(weft_layout_check_size(layout, wanted + (int64_t)attempt->processes.count));
        bool is_capped =
            (attempt->rules.version_5 || stated->ordered) && stated->mapper != WEFT_MAP_PATTERN;
        WEFT_TRY(weft_map_program(attempt, program, nodes, (int)wanted,
                                  is_capped && !weft_launch.programs[program].ranks));
    }
    return weft_rank_processes(attempt);
}

static int follow_rank_line(weft_attempt *attempt, size_t rank, weft_process *process) {
    const char *cpus = stated->rank_lines.items[rank].cpus;
    process->host = attempt->layout->line_hosts.items[rank];
    if (!cpus || stated->binder == WEFT_BIND_NONE)
        return WEFT_OK;
    const weft_machine *machine;
    WEFT_TRY(weft_layout_need(attempt->layout, process->host, WEFT_PART_CORE));
    WEFT_TRY(weft_layout_machine(attempt->layout, process->host, &machine));
    if (weft_bind_to_slots(attempt, machine, cpus, process))
        return weft_fail(WEFT_ERR_INPUT, "%s: rank %zu on %s: %s", stated->file, rank,
                         attempt->layout->map->hosts.items[process->host].name, weft_error_text());
    return WEFT_OK;
}

static int follow_host_line(weft_attempt *attempt, size_t rank, int64_t size,
                            weft_process *process) {
    weft_node node;
    WEFT_TRY(make_node(attempt, &attempt->layout->turns[0]->items[rank], &node));
    if (rank == 0)
        choose_defaults(attempt, size, node.machine);
    process->host = node.host;
    bool is_full = false;
    WEFT_TRY(weft_bind_process(attempt, &node, process, &is_full));
    if (is_full)
        return weft_fail(WEFT_ERR_INPUT, "%s has no CPUs left for rank %zu",
                         weft_node_name(attempt, &node), rank);
    return WEFT_OK;
}

// A rank file, or the list of hosts, has a line for each rank in order.
static int follow_lines(weft_attempt *attempt) {
    bool has_rank_file = stated->mapper == WEFT_MAP_RANK_FILE;
    int64_t lines =
        (int64_t)(has_rank_file ? stated->rank_lines.count : attempt->layout->turns[0]->count);
    int64_t size = 0;
    for (int program = 0; program < weft_launch.program_count; program++)
        size += weft_launch.programs[program].ranks ?: lines;
    if (size > lines)
        return weft_fail(WEFT_ERR_INPUT, "%s places %lld ranks, and the job has %lld",
                         stated->file ?: "the list of hosts", (long long)lines, (long long)size);
    for (int program = 0; program < weft_launch.program_count; program++) {
        for (int64_t i = weft_launch.programs[program].ranks ?: lines; i > 0; i--) {
            weft_process process = {program, .kind = WEFT_PART_HOST};
            size_t rank = attempt->processes.count;
            if (has_rank_file)
                WEFT_TRY(follow_rank_line(attempt, rank, &process));
            else
                WEFT_TRY(follow_host_line(attempt, rank, size, &process));
            WEFT_PUSH(attempt->processes, process);
        }
    }
    return WEFT_OK;
}

static void free_attempt(weft_attempt *attempt) {
    for (size_t host = 0; host < attempt->layout->map->hosts.count; host++)
        free(attempt->loads[host]);
    free(attempt->loads);
    for (size_t i = 0; i < attempt->processes.count; i++)
        free(attempt->processes.items[i].processors);
    free(attempt->processes.items);
}

static int try_as(weft_layout *layout, bool version_5, bool oversubscribe) {
    WEFT_FREED_BY(free_attempt)
    weft_attempt attempt = {layout, *stated, .loads = WEFT_NEW(int *, layout->map->hosts.count)};
    attempt.rules.version_5 = version_5;
    attempt.rules.oversubscribe = oversubscribe;
    bool has_lines = stated->mapper == WEFT_MAP_RANK_FILE || stated->mapper == WEFT_MAP_SEQUENCE;
    WEFT_TRY(has_lines ? follow_lines(&attempt) : map_programs(&attempt));

    bool unbound = attempt.binds_by_default && (attempt.unbound || attempt.oversubscribed);
    for (size_t rank = 0; rank < attempt.processes.count; rank++) {
        const weft_process *process = &attempt.processes.items[rank];
        weft_place place = {.program = process->program, .host = process->host};
        if (process->processors && !unbound) {
            place.processors = weft_copy_text(process->processors);
            place.simulated = layout->facts.items[process->host].machine->simulated;
        }
        WEFT_PUSH(layout->places, place);
    }
    return WEFT_OK;
}

// Fails as the version that the line was written for does.
static int try_both(weft_layout *layout, bool oversubscribe) {
    int failure = try_as(layout, stated->version_5, oversubscribe);
    if (!failure)
        return WEFT_OK;
    WEFT_SCOPED char *message = weft_copy_text(weft_error_text());
    if (!try_as(layout, !stated->version_5, oversubscribe))
        return WEFT_OK;
    return weft_fail(failure, "%s", message);
}

int weft_open_mpi_place(weft_layout *layout) {
    int failure = try_both(layout, stated->oversubscribe);
    bool may_relent = !stated->oversubscribe && !stated->no_oversubscribe;
    return failure && may_relent ? try_both(layout, true) : failure;
}

// The fewest ranks that a host takes before the next one gets any.
static int least_share(const weft_turn *turn) {
    bool fills_slots =
        stated->mapper != WEFT_MAP_NODE && !stated->span && stated->mapper != WEFT_MAP_CPU_LIST;
    if (stated->mapper == WEFT_MAP_PATTERN)
        return weft_launch.program_count > 1
                   ? 1
                   : WEFT_MIN(stated->per_object,
                              turn->slots > 0 ? turn->slots : stated->per_object);
    // A host that runs out of CPUs to bind to passes ranks on.
    bool may_run_out =
        stated->cpus_per_rank || (stated->binder == WEFT_BIND_OBJECT && !stated->overload);
    if (!fills_slots || may_run_out)
        return 1;
    return weft_placement.ranks_per_host ?: WEFT_MAX(turn->slots, 1);
}

bool weft_open_mpi_foresee(const weft_layout *layout, bool *needed) {
    int64_t size = 0;
    bool is_known = true;
    for (int program = 0; program < weft_launch.program_count; program++) {
        size += weft_launch.programs[program].ranks;
        is_known &= weft_launch.programs[program].ranks > 0;
    }
    if (stated->mapper == WEFT_MAP_RANK_FILE) {
        for (size_t line = 0;
             line < layout->line_hosts.count && (!is_known || (int64_t)line < size); line++)
            needed[layout->line_hosts.items[line]] = true;
        return true;
    }
    if (!is_known || layout->lists.count > 1 || stated->mapper == WEFT_MAP_SEQUENCE)
        return false;
    WEFT_SCOPED weft_turns turns = weft_layout_merge(layout, layout->turns[0]);
    for (size_t i = 0; i < turns.count && size > 0; i++) {
        needed[turns.items[i].host] = true;
        size -= least_share(&turns.items[i]);
    }
    return true;
}
