// Which hosts each program may use: those of its own options, else the first program's, else the
// allocation's, else those of a default host file, else this one.
#include <ctype.h>
#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "base/setting.h"
#include "launch/map/layout.h"

typedef struct {
    weft_layout *layout;
    char own_name[HOST_NAME_MAX + 1];
    weft_names keys; // of the map's hosts
    weft_hosts allocation;
    weft_names short_names; // of the allocation's hosts
    weft_ints short_hosts;  // for each of those: its host, or -1 if there are several
} finder;

static bool is_short_for(const char *name, const char *full) {
    size_t length = strlen(name);
    return !strncasecmp(name, full, length) && (!full[length] || full[length] == '.');
}

// By name alone, since a resolver may hang or not know this host. A batch system has names of its
// own, which may be longer than the host's or altogether different.
static bool is_here(const finder *self, const char *name) {
    if (!strcasecmp(name, "localhost") || !strcmp(name, "127.0.0.1") ||
        is_short_for(name, self->own_name))
        return true;
    weft_batch_system system = self->layout->map->batch_system;
    if (system == WEFT_SLURM)
        return !strcmp(name, weft_setting("SLURMD_NODENAME", ""));
    return system != WEFT_NO_ALLOCATION && is_short_for(self->own_name, name);
}

// To be freed.
static char *in_lower_case(const char *name, size_t length) {
    char *key = weft_format("%.*s", (int)length, name);
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return key;
}

// A script may name an allocated host with its domain where the batch system has none, or the
// reverse.
static int find_allocated(const finder *self, const char *name) {
    WEFT_SCOPED char *key = in_lower_case(name, strcspn(name, "."));
    int position = weft_names_find(&self->short_names, key);
    int host = position < 0 ? -1 : self->short_hosts.items[position];
    if (host < 0)
        return -1;
    const char *known = self->layout->map->hosts.items[host].name;
    return is_short_for(name, known) || is_short_for(known, name) ? host : -1;
}

static void note_short_name(finder *self, int host) {
    const char *name = self->layout->map->hosts.items[host].name;
    WEFT_SCOPED char *key = in_lower_case(name, strcspn(name, "."));
    int position = weft_names_add(&self->short_names, key);
    if ((size_t)position == self->short_hosts.count)
        WEFT_PUSH(self->short_hosts, host);
    else
        self->short_hosts.items[position] = -1;
}

static int index_of(finder *self, const char *name) {
    bool here = is_here(self, name);
    int index = here ? -1 : find_allocated(self, name);
    if (index >= 0)
        return index;
    WEFT_SCOPED char *key = in_lower_case(name, here ? 0 : strlen(name));
    index = weft_names_add(&self->keys, key);
    weft_layout *layout = self->layout;
    if ((size_t)index < layout->map->hosts.count)
        return index;
    bool is_alias = !strcasecmp(name, "localhost") || !strcmp(name, "127.0.0.1");
    weft_map_host host = {weft_copy_text(is_alias ? self->own_name : name), .is_here = here};
    WEFT_PUSH(layout->map->hosts, host);
    WEFT_PUSH(layout->facts, (weft_host_facts){0});
    return index;
}

weft_turns weft_layout_merge(const weft_layout *layout, const weft_turns *turns) {
    weft_turns merged = {0};
    WEFT_SCOPED size_t *positions = WEFT_NEW(size_t, layout->map->hosts.count); // from 1
    for (const weft_turn *turn = turns->items; turn < turns->items + turns->count; turn++) {
        if (!positions[turn->host]) {
            WEFT_PUSH(merged, *turn);
            positions[turn->host] = merged.count;
            continue;
        }
        weft_turn *first = &merged.items[positions[turn->host] - 1];
        first->slots =
            WEFT_MIN(WEFT_MAX(first->slots, 1) + WEFT_MAX(turn->slots, 1), WEFT_MOST_RANKS);
        first->most_slots = 0;
    }
    return merged;
}

static int compare_turns(const void *a, const void *b) {
    const weft_turn *first = a, *second = b;
    int difference = WEFT_MAX(first->slots, 1) - WEFT_MAX(second->slots, 1);
    return difference * weft_placement.host_order ?: first->host - second->host;
}

static int make_turns(finder *self, const weft_hosts *hosts, const weft_turns **result) {
    weft_turns *turns = WEFT_NEW(weft_turns, 1);
    WEFT_PUSH(self->layout->lists, turns);
    *result = turns;
    for (const weft_listed_host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        int index = index_of(self, host->name);
        if (host->binding)
            self->layout->facts.items[index].binding = host->binding;
        if (!weft_placement.no_local || !self->layout->map->hosts.items[index].is_here)
            WEFT_PUSH(*turns, (weft_turn){index, host->slots, host->most_slots, host->in_file});
    }
    if (!turns->count)
        return weft_fail(WEFT_ERR_INPUT, "no ranks may run on this host, and there is no other");
    if (weft_placement.host_order)
        qsort(turns->items, turns->count, sizeof *turns->items, compare_turns);
    return WEFT_OK;
}

// As in Open MPI, a list beside a host file chooses among the file's hosts.
static int check_choice(finder *self, const weft_program *program) {
    const weft_hosts *file = &program->file_hosts, *list = &program->hosts;
    for (size_t i = 0; i < file->count; i++)
        index_of(self, file->items[i].name);
    size_t known = self->layout->map->hosts.count;
    for (size_t i = 0; file->count && i < list->count; i++) {
        if ((size_t)index_of(self, list->items[i].name) >= known)
            return weft_fail(WEFT_ERR_INPUT, "%s is in the list of hosts, and not in the host file",
                             list->items[i].name);
    }
    return WEFT_OK;
}

static const weft_hosts *own_hosts(const weft_program *program) {
    return program->hosts.count ? &program->hosts : &program->file_hosts;
}

static int find_first_turns(finder *self, const weft_turns **turns) {
    weft_hosts hosts = *own_hosts(&weft_launch.programs[0]);
    const weft_open_mpi_rules *rules = &weft_placement.open_mpi;
    if (rules->mapper == WEFT_MAP_SEQUENCE && rules->file) {
        hosts = (weft_hosts){0};
        WEFT_TRY(weft_hosts_add_file(&hosts, rules->file));
    }
    if (!hosts.count)
        hosts = self->allocation;
    if (!hosts.count && weft_launch.default_host_file)
        WEFT_TRY(weft_hosts_add_file(&hosts, weft_launch.default_host_file));
    self->layout->is_listed = hosts.count > 0;
    weft_listed_host here = {"localhost", .slots = WEFT_SLOT_PER_CPU};
    return make_turns(self, hosts.count ? &hosts : &(weft_hosts){&here, 1, 1}, turns);
}

static int find_turns(finder *self) {
    const weft_turns **turns = WEFT_NEW(const weft_turns *, weft_launch.program_count);
    self->layout->turns = turns;
    for (int i = 0; i < weft_launch.program_count; i++) {
        const weft_program *program = &weft_launch.programs[i];
        const weft_hosts *hosts = own_hosts(program);
        WEFT_TRY(check_choice(self, program));
        if (i == 0)
            WEFT_TRY(find_first_turns(self, &turns[0]));
        else if (!hosts->count)
            turns[i] = turns[0];
        else if (hosts->items == own_hosts(program - 1)->items) // beside a file of programs
            turns[i] = turns[i - 1];
        else
            WEFT_TRY(make_turns(self, hosts, &turns[i]));
    }
    return WEFT_OK;
}

// A spawned job stays beside its parent, unless Slurm has other nodes for it.
static int read_allocation(finder *self) {
    weft_job_map *map = self->layout->map;
    if (!weft_placement.ignore_allocation)
        WEFT_TRY(weft_allocation_read(&map->batch_system, &self->allocation));
    for (size_t i = 0; i < self->allocation.count; i++) {
        int index = index_of(self, self->allocation.items[i].name);
        int *slots = &self->layout->facts.items[index].allocated_slots;
        *slots = WEFT_MIN(*slots + self->allocation.items[i].slots, WEFT_MOST_RANKS);
    }
    for (int host = 0; (size_t)host < map->hosts.count; host++)
        note_short_name(self, host);
    if (weft_launch.spawned && map->batch_system != WEFT_SLURM)
        self->allocation.count = 0;
    return WEFT_OK;
}

static int find_line_hosts(finder *self) {
    weft_layout *layout = self->layout;
    const weft_open_mpi_rules *rules = &weft_placement.open_mpi;
    WEFT_SCOPED weft_turns listed = weft_layout_merge(layout, layout->turns[0]);
    for (size_t rank = 0; rank < rules->rank_lines.count; rank++) {
        const char *name = rules->rank_lines.items[rank].host;
        if (*name != '+') {
            WEFT_PUSH(layout->line_hosts, index_of(self, name));
            continue;
        }
        unsigned long position = strtoul(name + strlen("+n"), NULL, 10);
        if (position >= listed.count)
            return weft_fail(WEFT_ERR_INPUT,
                             "%s: rank %zu is on %s, but the job's hosts end at +n%zu", rules->file,
                             rank, name, listed.count - 1);
        WEFT_PUSH(layout->line_hosts, listed.items[position].host);
    }
    return WEFT_OK;
}

// A host whose slots depend on its processors is taken to have as many as this one.
static int estimate_slots(const weft_layout *layout, const weft_turn *turn) {
    if (turn->slots > 0)
        return turn->slots;
    if (turn->slots == WEFT_SLOT_PER_CPU)
        return weft_processor_count();
    if (weft_placement.ranks_per_host)
        return weft_placement.ranks_per_host;
    if (weft_placement.syntax != WEFT_OPEN_MPI_SYNTAX || !turn->in_file)
        return 1;
    return layout->facts.items[turn->host].allocated_slots ?: weft_processor_count();
}

// As in Open MPI, the universe is the slots that the job was given, however many it uses.
static int count_slots(const weft_layout *layout) {
    int64_t slots = 0;
    for (size_t i = 0; i < layout->lists.count; i++) {
        const weft_turns *listed = layout->lists.items[i];
        WEFT_SCOPED weft_turns turns = weft_layout_merge(layout, listed);
        for (size_t turn = 0; turn < turns.count; turn++)
            slots += estimate_slots(layout, &turns.items[turn]);
    }
    slots = WEFT_MAX(slots, (int64_t)layout->line_hosts.count);
    return (int)WEFT_MIN(slots, WEFT_MOST_RANKS);
}

static void free_finder(finder *self) {
    weft_names_free(&self->keys);
    weft_names_free(&self->short_names);
    free(self->short_hosts.items);
}

int weft_layout_find_hosts(weft_layout *layout) {
    WEFT_FREED_BY(free_finder) finder self = {.layout = layout};
    gethostname(self.own_name, sizeof self.own_name - 1);
    WEFT_TRY(read_allocation(&self));
    WEFT_TRY(find_turns(&self));
    WEFT_TRY(find_line_hosts(&self));
    layout->map->universe = weft_launch.universe ?: count_slots(layout);
    return WEFT_OK;
}
