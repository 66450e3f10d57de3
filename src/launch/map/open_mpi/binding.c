// Open MPI's second step: the processors of each process, within the object that it is mapped to.
#include "base/processor_list.h"
#include "launch/map/open_mpi/attempt.h"

typedef struct {
    weft_attempt *attempt;
    const weft_open_mpi_rules *rules;
    const weft_node *node;
    const weft_machine *machine;
    weft_threads locale; // what the process is mapped to
    int *loads;
    int width; // how many objects it is to have
} binder;

static weft_object_range candidates(const binder *self, weft_threads threads) {
    return weft_objects_touching(self->machine, self->rules->bind_kind, threads);
}

// An object holds as many processes as it has CPUs, unless each takes several objects.
static bool has_room(const binder *self, int object) {
    weft_threads threads = self->machine->objects[self->rules->bind_kind].items[object];
    int cpus = weft_objects_touching(self->machine, weft_cpu_kind(self->rules), threads).count;
    return self->loads[object] < (self->width > 1 ? 1 : cpus);
}

static bool all_have_room(const binder *self, int first) {
    for (int object = first; object < first + self->width; object++) {
        if (!has_room(self, object))
            return false;
    }
    return true;
}

// These give the first of the objects to bind to, or -1.
static int least_loaded(const binder *self) {
    weft_object_range range = candidates(self, self->locale);
    int best = range.first;
    for (int object = range.first; object < range.first + range.count; object++) {
        if (self->loads[object] < self->loads[best])
            best = object;
    }
    bool fits = best + self->width <= weft_object_count(self->machine, self->rules->bind_kind);
    return fits ? best : -1;
}

// In version 4, a process whose own object is full moves to the next with room, or else an earlier
// one.
static int nearest_with_room(const binder *self, int own) {
    for (int object = own; object < weft_object_count(self->machine, self->rules->bind_kind);
         object++) {
        if (has_room(self, object))
            return object;
    }
    for (int object = own - 1; object >= 0; object--) {
        if (has_room(self, object))
            return object;
    }
    return own;
}

static bool is_in_one_socket(const binder *self, int first) {
    const weft_threads *objects = self->machine->objects[self->rules->bind_kind].items;
    return weft_object_holding(self->machine, WEFT_PART_SOCKET, objects[first].first) ==
           weft_object_holding(self->machine, WEFT_PART_SOCKET,
                               objects[first + self->width - 1].first);
}

static int first_with_room(const binder *self) {
    weft_object_range range = candidates(self, self->locale);
    for (int first = range.first; first + self->width <= range.first + range.count; first++) {
        if (all_have_room(self, first) && is_in_one_socket(self, first))
            return first;
    }
    return -1;
}

static int refuse_overload(const binder *self) {
    const char *host = weft_node_name(self->attempt, self->node);
    const char *object = weft_object_name(self->rules->bind_kind);
    if (self->width > 1)
        return weft_fail(WEFT_ERR_INPUT,
                         "%s has too few %ss for its ranks to have %d each (the job may use %d); "
                         "ask for fewer, or for the ranks on each host with ppr:N:node",
                         host, object, self->width,
                         weft_object_count(self->machine, self->rules->bind_kind));
    return weft_fail(WEFT_ERR_INPUT,
                     "a %s of %s would have more ranks bound to it than CPUs; add "
                     ":overload-allowed to --bind-to, or use --bind-to none",
                     object, host);
}

static int check_locale(const binder *self) {
    weft_object_range range = candidates(self, self->locale);
    if (self->width > range.count)
        return weft_fail(
            WEFT_ERR_INPUT,
            "PE=%d asks for more %ss than the %s that a rank is mapped to has (on %s, %d)",
            self->width, weft_object_name(self->rules->bind_kind),
            weft_object_name(self->rules->map_kind), weft_node_name(self->attempt, self->node),
            range.count);
    return WEFT_OK;
}

static int bind_to_objects(const binder *self, weft_process *process, bool *is_full) {
    const weft_open_mpi_rules *rules = self->rules;
    WEFT_TRY(check_locale(self));
    int first = rules->version_5 ? first_with_room(self) : least_loaded(self);
    if (!rules->version_5 && rules->map_kind == rules->bind_kind)
        first = nearest_with_room(self, first);
    bool is_overload = first < 0 || !all_have_room(self, first);
    if (is_overload && rules->overload && (self->width == 1 || !rules->version_5)) {
        first = least_loaded(self);
        is_overload = first < 0;
    }
    if (is_overload && rules->version_5) {
        *is_full = true;
        return WEFT_OK;
    }
    if (is_overload)
        return refuse_overload(self);

    weft_processors set = {0};
    for (int object = first; object < first + self->width; object++) {
        self->loads[object]++;
        weft_machine_add(self->machine, self->machine->objects[rules->bind_kind].items[object],
                         &set);
    }
    process->processors = weft_processors_write(&set);
    return WEFT_OK;
}

static int add_cpu(const weft_machine *machine, int kind, weft_object_range among, int number,
                   weft_processors *set) {
    if (number >= among.count)
        return weft_fail(WEFT_ERR_INPUT, "there is no %s %d, since the job may use %d there",
                         weft_object_name(kind), number, among.count);
    weft_machine_add(machine, machine->objects[kind].items[among.first + number], set);
    return WEFT_OK;
}

// The first load counts all of the host's processes.
static int bind_to_list(const binder *self, weft_process *process, bool *is_full) {
    const weft_open_mpi_rules *rules = self->rules;
    size_t position = (size_t)self->loads[0];
    bool is_limited = (rules->version_5 || rules->ordered) && !rules->overload;
    *is_full = is_limited && position >= rules->cpus.count;
    if (*is_full)
        return WEFT_OK;
    self->loads[0]++;
    int kind = weft_cpu_kind(rules);
    weft_object_range all = {0, weft_object_count(self->machine, kind)};
    weft_processors set = {0};
    for (size_t i = 0; i < rules->cpus.count; i++) {
        bool is_its = !rules->ordered || i == position % rules->cpus.count;
        if (is_its && add_cpu(self->machine, kind, all, rules->cpus.items[i], &set))
            return weft_fail(WEFT_ERR_INPUT, "the list of CPUs does not fit %s: %s",
                             weft_node_name(self->attempt, self->node), weft_error_text());
    }
    process->processors = weft_processors_write(&set);
    return WEFT_OK;
}

int weft_bind_process(weft_attempt *attempt, const weft_node *node, weft_process *process,
                      bool *is_full) {
    const weft_open_mpi_rules *rules = &attempt->rules;
    bool has_list = rules->mapper == WEFT_MAP_CPU_LIST;
    if ((rules->binder == WEFT_BIND_NONE || attempt->unbound) && !has_list)
        return WEFT_OK;
    int failure =
        weft_layout_need(attempt->layout, node->host, has_list ? WEFT_PART_CORE : rules->bind_kind);
    if (failure)
        return attempt->binds_by_default || rules->if_supported ? WEFT_OK : failure;

    const weft_machine *machine = node->machine;
    if (!attempt->loads[node->host])
        attempt->loads[node->host] = WEFT_NEW(int, machine->thread_count);
    binder self = {attempt,
                   rules,
                   node,
                   machine,
                   machine->objects[process->kind].items[process->object],
                   attempt->loads[node->host],
                   WEFT_MAX(rules->cpus_per_rank, 1)};
    if (has_list)
        return bind_to_list(&self, process, is_full);
    failure = bind_to_objects(&self, process, is_full);
    if (attempt->binds_by_default && (failure || (*is_full && rules->oversubscribe))) {
        attempt->unbound = true;
        *is_full = false;
        return WEFT_OK;
    }
    return failure;
}

bool weft_is_crowded(const weft_attempt *attempt, const weft_node *node, int object,
                     int processes) {
    const weft_open_mpi_rules *rules = &attempt->rules;
    const int *loads = attempt->loads[node->host];
    weft_threads threads = node->machine->objects[rules->map_kind].items[object];
    weft_object_range bound = weft_objects_touching(node->machine, rules->bind_kind, threads);
    int taken = 0;
    for (int i = 0; loads && i < bound.count; i++)
        taken += loads[bound.first + i];
    int cpus = weft_objects_touching(node->machine, weft_cpu_kind(rules), threads).count;
    return taken && cpus - taken < (int64_t)processes * WEFT_MAX(rules->cpus_per_rank, 1);
}

typedef struct {
    const weft_open_mpi_rules *rules;
    const weft_machine *machine;
    weft_processors set;
} slot_binder;

// Each number stands for the CPU that holds that hardware thread.
static int add_by_kernels_numbers(slot_binder *self, weft_slot_range range) {
    const weft_machine *machine = self->machine;
    int kind = weft_cpu_kind(self->rules);
    if (range.socket >= 0 || range.last < 0)
        return weft_fail(WEFT_ERR_INPUT, "a physical rank file lists processors by number alone");
    for (int number = range.first; number <= range.last; number++) {
        int thread = 0;
        while (thread < machine->thread_count && machine->numbers.items[thread] != number)
            thread++;
        if (thread == machine->thread_count)
            return weft_fail(WEFT_ERR_INPUT, "the job may not use processor %d there", number);
        int cpu = weft_object_holding(machine, kind, thread);
        weft_machine_add(machine, machine->objects[kind].items[cpu], &self->set);
    }
    return WEFT_OK;
}

static int add_slots(weft_slot_range range, void *context) {
    slot_binder *self = context;
    const weft_machine *machine = self->machine;
    if (self->rules->physical)
        return add_by_kernels_numbers(self, range);
    int sockets = weft_object_count(machine, WEFT_PART_SOCKET);
    if (range.socket >= sockets)
        return weft_fail(WEFT_ERR_INPUT, "there is no socket %d, since the job may use %d there",
                         range.socket, sockets);
    weft_threads within = {0, machine->thread_count};
    if (range.socket >= 0)
        within = machine->objects[WEFT_PART_SOCKET].items[range.socket];
    int kind = weft_cpu_kind(self->rules);
    weft_object_range among = weft_objects_touching(machine, kind, within);
    int last = range.last < 0 ? among.count - 1 : range.last;
    for (int number = range.first; number <= last; number++)
        WEFT_TRY(add_cpu(machine, kind, among, number, &self->set));
    return WEFT_OK;
}

int weft_bind_to_slots(const weft_attempt *attempt, const weft_machine *machine, const char *list,
                       weft_process *process) {
    slot_binder self = {&attempt->rules, .machine = machine};
    WEFT_TRY(weft_slot_list_read(list, add_slots, &self));
    process->processors = weft_processors_write(&self.set);
    return WEFT_OK;
}
