// Binds the ranks of one host, after they have been dealt to it.
#include "base/processor_list.h"
#include "launch/map/layout.h"

typedef struct {
    weft_layout *layout;
    int host;
    const weft_machine *machine;
    weft_place **places;
    int count;
} binder;

static void bind_to_threads(const binder *self, int rank, weft_threads threads) {
    weft_processors set = {0};
    weft_machine_add(self->machine, threads, &set);
    weft_layout_bind(self->machine, &set, self->places[rank]);
}

// Weft's default gives each rank's threads room. Ranks that outnumber the processors are left free.
static void bind_to_shares(const binder *self) {
    if (self->machine->unknown || self->count > self->machine->thread_count)
        return;
    WEFT_SCOPED weft_threads *shares = WEFT_NEW(weft_threads, self->count);
    weft_machine_share(self->machine, self->count, shares);
    for (int rank = 0; rank < self->count; rank++)
        bind_to_threads(self, rank, shares[rank]);
}

static const char *host_name(const binder *self) {
    return self->layout->map->hosts.items[self->host].name;
}

static int need_objects(const binder *self, weft_objects objects) {
    WEFT_TRY(weft_layout_need(self->layout, self->host, objects.kind));
    int there = weft_object_count(self->machine, objects.kind);
    if (objects.count > there)
        return weft_fail(WEFT_ERR_INPUT,
                         "%d %ss are asked for each rank, and the job may use %d on %s",
                         objects.count, weft_object_name(objects.kind), there, host_name(self));
    return WEFT_OK;
}

static int greatest_divisor(int a, int b) {
    return b ? greatest_divisor(b, a % b) : a;
}

// The threads of some objects in a row. Those beyond the machine's last stand for its first ones.
static weft_threads threads_of(const weft_machine *machine, weft_objects row, int first) {
    int count = weft_object_count(machine, row.kind), last = first + row.count - 1;
    const weft_threads *objects = machine->objects[row.kind].items;
    int end = objects[last % count].end + last / count * machine->thread_count;
    return (weft_threads){objects[first].first, end};
}

// Hydra cuts the host into the domains of -map-by, going round until one ends at the last object.
// Ranks go round those, and a domain's ranks go round its threads, a binding's width at a time. A
// binding that runs over goes round within the smallest part of the host that holds the domain.
static void bind_in_domain(const binder *self, int rank, weft_objects mapping,
                           weft_objects binding) {
    const weft_machine *machine = self->machine;
    int map_objects = weft_object_count(machine, mapping.kind);
    int domains = map_objects / greatest_divisor(map_objects, mapping.count);
    weft_threads domain =
        threads_of(machine, mapping, rank % domains * mapping.count % map_objects);
    int domain_width = domain.end - domain.first;
    int width = machine->thread_count / weft_object_count(machine, binding.kind) * binding.count;

    int start = domain.first;
    weft_threads bounds = {0, machine->thread_count};
    if (width < domain_width)
        start = (start + (int)((int64_t)(rank / domains) * width % domain_width)) % bounds.end;
    if (width < domain_width && domain.end <= bounds.end)
        bounds = weft_machine_enclose(machine, domain);
    weft_object_range among = weft_objects_touching(machine, binding.kind, bounds);
    int offset = WEFT_MAX(weft_object_holding(machine, binding.kind, start) - among.first, 0);
    weft_processors set = {0};
    for (int i = 0; i < WEFT_MIN(binding.count, among.count); i++) {
        int object = among.first + (offset + i) % among.count;
        weft_machine_add(machine, machine->objects[binding.kind].items[object], &set);
    }
    weft_layout_bind(machine, &set, self->places[rank]);
}

static int bind_as_hydra(const binder *self, weft_objects binding) {
    weft_objects mapping = weft_placement.mapping.count ? weft_placement.mapping : binding;
    WEFT_TRY(weft_layout_need(self->layout, self->host, binding.kind));
    WEFT_TRY(need_objects(self, mapping));
    binding.count = WEFT_MIN(binding.count, weft_object_count(self->machine, binding.kind));
    for (int rank = 0; rank < self->count; rank++)
        bind_in_domain(self, rank, mapping, binding);
    return WEFT_OK;
}

static weft_processors usable_processors(const weft_machine *machine) {
    weft_processors usable = {0};
    weft_machine_add(machine, (weft_threads){0, machine->thread_count}, &usable);
    return usable;
}

static int bind_in_turn(const binder *self) {
    WEFT_TRY(weft_layout_need(self->layout, self->host, WEFT_PART_THREAD));
    weft_processors usable = usable_processors(self->machine);
    for (int rank = 0, number = -1; rank < self->count; rank++) {
        do
            number = (number + 1) % WEFT_MOST_PROCESSORS;
        while (!weft_processors_have(&usable, number));
        weft_processors set = {0};
        weft_processors_add(&set, number);
        weft_layout_bind(self->machine, &set, self->places[rank]);
    }
    return WEFT_OK;
}

static int bind_to_lists(const binder *self, const weft_hydra_binding *binding) {
    WEFT_TRY(weft_layout_need(self->layout, self->host, WEFT_PART_THREAD));
    weft_processors usable = usable_processors(self->machine);
    const weft_words *lists = &binding->lists;
    int bound = binding->lists_repeat ? self->count : WEFT_MIN(self->count, lists->count);
    for (int rank = 0; rank < bound; rank++) {
        const char *list = lists->items[rank % lists->count];
        weft_processors set = {0}, both;
        weft_processors_read(list, &set);
        CPU_AND_S(sizeof both, both.sets, set.sets, usable.sets);
        if (!CPU_EQUAL_S(sizeof both, both.sets, set.sets)) {
            WEFT_SCOPED char *all = weft_processors_write(&usable);
            return weft_fail(WEFT_ERR_INPUT,
                             "a rank is to have processors %s, and the job may use %s on %s", list,
                             all, host_name(self));
        }
        weft_layout_bind(self->machine, &set, self->places[rank]);
    }
    return WEFT_OK;
}

// The domain that begins at a thread. It ends beyond the machine if there is no room for it.
static weft_threads domain_at(const weft_machine *machine, weft_objects size, int thread) {
    int object =
        thread < machine->thread_count ? weft_object_holding(machine, size.kind, thread) : -1;
    int last = object + size.count - 1;
    if (object < 0 || last >= weft_object_count(machine, size.kind))
        return (weft_threads){thread, machine->thread_count + 1};
    return (weft_threads){thread, machine->objects[size.kind].items[last].end};
}

// Gives each object of a kind the same number of ranks, and the last the rest. False if their
// domains do not fit, or if NUMA nodes would be used too unevenly.
static bool bunch(const binder *self, weft_objects size, int kind, weft_threads *domains) {
    int groups = weft_object_count(self->machine, kind);
    int each = groups ? (self->count + groups - 1) / groups : 0;
    bool is_even = size.kind == WEFT_PART_THREAD ? each * groups == self->count
                                                 : each * (groups - 1) < self->count;
    if (!groups || (kind == WEFT_PART_NUMA && !is_even))
        return false;
    for (int rank = 0; rank < self->count; rank++) {
        weft_threads room = self->machine->objects[kind].items[rank / each];
        int start = rank % each ? domains[rank - 1].end : room.first;
        domains[rank] = domain_at(self->machine, size, start);
        if (domains[rank].end > room.end)
            return false;
    }
    return true;
}

static int bind_as_intel(const binder *self, weft_intel_domain domain) {
    WEFT_TRY(need_objects(self, domain.size));
    WEFT_SCOPED weft_threads *domains = WEFT_NEW(weft_threads, self->count);
    bool bunched = !domain.compact && (bunch(self, domain.size, WEFT_PART_NUMA, domains) ||
                                       bunch(self, domain.size, WEFT_PART_SOCKET, domains));
    int objects = weft_object_count(self->machine, domain.size.kind);
    for (int rank = 0; rank < self->count; rank++) {
        int first = (int)((int64_t)rank * domain.size.count % objects);
        bind_to_threads(self, rank,
                        bunched ? domains[rank] : threads_of(self->machine, domain.size, first));
    }
    return WEFT_OK;
}

// Spares a job on this host the time that hwloc takes.
static bool surely_has_no_shares(const weft_layout *layout, int host, int count) {
    bool is_counted = !layout->map->hosts.items[host].machine && !weft_machine_is_described();
    return count < 2 || (is_counted && count > weft_processor_count());
}

int weft_bind_host(weft_layout *layout, int host, weft_place **places, int count) {
    weft_hydra_binding binding = weft_placement.binding;
    weft_intel_domain domain = weft_placement.domain;
    const char *own_binding = layout->facts.items[host].binding;
    if (own_binding)
        WEFT_TRY(weft_hydra_read_binding(own_binding, &binding));
    bool by_default = binding.how == WEFT_HYDRA_SHARES && !domain.size.count;
    if (binding.how == WEFT_HYDRA_NONE || (by_default && surely_has_no_shares(layout, host, count)))
        return WEFT_OK;

    binder self = {layout, host, .places = places, .count = count};
    WEFT_TRY(weft_layout_machine(layout, host, &self.machine));
    switch (binding.how) {
    case WEFT_HYDRA_OBJECTS:
        return bind_as_hydra(&self, binding.objects);
    case WEFT_HYDRA_IN_TURN:
        return bind_in_turn(&self);
    case WEFT_HYDRA_LISTS:
        return bind_to_lists(&self, &binding);
    default:
        if (domain.size.count)
            return bind_as_intel(&self, domain);
        bind_to_shares(&self);
        return WEFT_OK;
    }
}
