// Open MPI's third step: the order of each program's processes.
#include "launch/map/open_mpi/attempt.h"

// How many of a program's processes a host has had so far.
typedef struct {
    int program, in_all;
    int *by_object;
} tally;

// A process counts as being on one object of the ranking's kind, and as that object's first, second
// or later one. Those that are mapped to something larger go round the objects in it, unless
// the first is to be filled.
static void find_turn(const weft_open_mpi_rules *rules, const weft_machine *machine,
                      const weft_process *process, tally *seen, int *object, int *turn) {
    int kind = rules->rank_kind < 0 ? process->kind : rules->rank_kind;
    weft_threads locale = machine->objects[process->kind].items[process->object];
    weft_object_range range = weft_objects_touching(machine, kind, locale);
    if (!range.count || rules->ranker == WEFT_RANK_FILL)
        range = (weft_object_range){WEFT_MAX(range.first, 0), 1};
    int earlier = seen->by_object[range.first]++;
    *object = range.first + earlier % range.count;
    *turn = earlier / range.count;
}

static void set_order(weft_process *process, int first, int second, int third) {
    process->order[0] = first;
    process->order[1] = second;
    process->order[2] = third;
}

static int order_process(weft_attempt *attempt, weft_process *process, tally *seen) {
    const weft_open_mpi_rules *rules = &attempt->rules;
    const weft_machine *machine;
    WEFT_TRY(weft_layout_machine(attempt->layout, process->host, &machine));
    if (!seen->by_object || seen->program != process->program) {
        free(seen->by_object);
        *seen = (tally){process->program, .by_object = WEFT_NEW(int, machine->thread_count)};
    }
    int position = seen->in_all++, object, turn;
    if (rules->rank_kind >= 0)
        WEFT_TRY(weft_layout_need(attempt->layout, process->host, rules->rank_kind));
    find_turn(rules, machine, process, seen, &object, &turn);
    switch (rules->ranker) {
    case WEFT_RANK_NODE:
        set_order(process, position, process->node, 0);
        break;
    case WEFT_RANK_OBJECT:
        set_order(process, process->node, turn, object);
        break;
    case WEFT_RANK_FILL:
        set_order(process, process->node, object, turn);
        break;
    case WEFT_RANK_SPAN:
        set_order(process, turn, process->node, object);
        break;
    default:
        set_order(process, process->node, position, 0);
    }
    return WEFT_OK;
}

static int compare_processes(const void *a, const void *b) {
    const weft_process *first = a, *second = b;
    int difference = first->program - second->program;
    for (size_t i = 0; !difference && i < WEFT_COUNT(first->order); i++)
        difference = first->order[i] - second->order[i];
    return difference;
}

int weft_rank_processes(weft_attempt *attempt) {
    size_t hosts = attempt->layout->map->hosts.count;
    WEFT_SCOPED tally *tallies = WEFT_NEW(tally, hosts);
    int failure = WEFT_OK;
    for (size_t i = 0; !failure && i < attempt->processes.count; i++) {
        weft_process *process = &attempt->processes.items[i];
        failure = order_process(attempt, process, &tallies[process->host]);
    }
    for (size_t host = 0; host < hosts; host++)
        free(tallies[host].by_object);
    qsort(attempt->processes.items, attempt->processes.count, sizeof(weft_process),
          compare_processes);
    return failure;
}
