// A description is `real` or `simulated`, and then for each thread NUMBER:FORK:HAS:BEGINS. The last
// two have a bit for each kind of object: whether one holds the thread, and whether it begins
// there. Without hwloc it is `unknown`, the number of threads, and the reason.
#include "launch/map/machine.h"

#include <ctype.h>
#include <limits.h>

#include "base/processor_list.h"
#include "base/setting.h"
#include "engine/host/hwloc.h"
#include "launch/map/map.h"
#include "launch/options/options.h"

bool weft_machine_is_described(void) {
    return weft_setting("HWLOC_SYNTHETIC", NULL) || weft_setting("HWLOC_XMLFILE", NULL);
}

static char *count_only(const char *why) {
    char *description = weft_format("unknown %d %s", weft_processor_count(), why);
    for (char *letter = description; *letter; letter++) {
        if (!isprint((unsigned char)*letter))
            *letter = '?';
    }
    return description;
}

// hwloc's plug-ins, which find devices, would take most of a small job's start-up time.
static int list_threads(weft_thread_list *list) {
    static const char plug_ins[] = "HWLOC_PLUGINS_PATH";
    const weft_hwloc_calls *hwloc;
    if (weft_hwloc_load(&hwloc))
        return weft_fail(WEFT_ERR_SYSTEM, "this needs hwloc: %s", weft_error_text());
    bool set_by_user = getenv(plug_ins);
    setenv(plug_ins, "", false);
    int error = hwloc->list_threads(weft_launch.dry_run, list);
    if (!set_by_user)
        unsetenv(plug_ins);
    return error;
}

char *weft_machine_describe(void) {
    weft_thread_list list = {0};
    if (list_threads(&list))
        return count_only(weft_error_text());
    weft_chars text = {0};
    const char *kind = list.simulated ? "simulated" : "real";
    WEFT_EXTEND(text, kind, strlen(kind));
    for (int i = 0; i < list.count; i++) {
        const weft_hardware_thread *thread = &list.threads[i];
        int has = 0, begins = 0;
        for (int part = 0; part < WEFT_HOST_PARTS; part++) {
            if (thread->place.in[part] < 0)
                continue;
            has |= 1 << part;
            if (i == 0 || thread->place.in[part] != thread[-1].place.in[part])
                begins |= 1 << part;
        }
        char word[64];
        int length = sprintf(word, " %d:%d:%d:%d", thread->number, thread->fork, has, begins);
        WEFT_EXTEND(text, word, (size_t)length);
    }
    WEFT_PUSH(text, '\0');
    free(list.threads);
    return text.items;
}

static void add_thread(weft_machine *machine, int number, int fork, int has, int begins) {
    int thread = machine->thread_count++;
    WEFT_PUSH(machine->numbers, number);
    WEFT_PUSH(machine->forks, fork);
    has |= 1 << WEFT_PART_HOST | 1 << WEFT_PART_THREAD;
    begins |= 1 << WEFT_PART_THREAD;
    // Where hwloc finds no cores, each thread is one.
    if (!(has & 1 << WEFT_PART_CORE)) {
        has |= 1 << WEFT_PART_CORE;
        begins |= 1 << WEFT_PART_CORE;
    }
    for (int kind = 0; kind < WEFT_OBJECT_KINDS; kind++) {
        if (!(has & 1 << kind))
            continue;
        if (begins & 1 << kind || !machine->objects[kind].count)
            WEFT_PUSH(machine->objects[kind], (weft_threads){.first = thread});
        machine->objects[kind].items[machine->objects[kind].count - 1].end = thread + 1;
    }
}

// Reads one character and a number after it, and advances the cursor.
static bool read_field(const char **cursor, char before, int *value) {
    if (**cursor != before)
        return false;
    char *end;
    long number = strtol(*cursor + 1, &end, 10);
    bool found = end > *cursor + 1;
    *cursor = end;
    *value = (int)number;
    return found && number >= 0 && number <= WEFT_MOST_PROCESSORS;
}

static bool read_description(const char *description, weft_machine *machine) {
    const char *cursor = description + strcspn(description, " ");
    if (!strncmp(description, "unknown ", strlen("unknown "))) {
        int count;
        if (!read_field(&cursor, ' ', &count))
            return false;
        for (int number = 0; number < count; number++)
            add_thread(machine, number, 0, 0, 0);
        machine->unknown = cursor + strspn(cursor, " ");
        return true;
    }
    machine->simulated = !strncmp(description, "simulated ", strlen("simulated "));
    while (*cursor && machine->thread_count < WEFT_MOST_PROCESSORS) {
        int number, fork, has, begins;
        bool whole = read_field(&cursor, ' ', &number) && read_field(&cursor, ':', &fork) &&
                     read_field(&cursor, ':', &has) && read_field(&cursor, ':', &begins);
        if (!whole)
            return false;
        add_thread(machine, number, fork, has, begins);
    }
    return !*cursor;
}

int weft_machine_read(const char *description, weft_machine *machine) {
    *machine = (weft_machine){0};
    if (!read_description(description, machine) || !machine->thread_count)
        return weft_fail(WEFT_ERR_SYSTEM, "'%.40s' does not describe processors", description);
    return WEFT_OK;
}

void weft_machine_free(weft_machine *machine) {
    free(machine->numbers.items);
    free(machine->forks.items);
    for (int kind = 0; kind < WEFT_OBJECT_KINDS; kind++)
        free(machine->objects[kind].items);
}

static int compare_with_object(const void *thread, const void *object) {
    const weft_threads *range = object;
    int index = *(const int *)thread;
    return (index >= range->end) - (index < range->first);
}

int weft_object_holding(const weft_machine *machine, int kind, int thread) {
    const weft_threads *objects = machine->objects[kind].items;
    if (!objects)
        return -1;
    const weft_threads *found = bsearch(&thread, objects, machine->objects[kind].count,
                                        sizeof *objects, compare_with_object);
    return found ? (int)(found - objects) : -1;
}

weft_object_range weft_objects_touching(const weft_machine *machine, int kind,
                                        weft_threads threads) {
    int first = -1, last = -1;
    for (int thread = threads.first; first < 0 && thread < threads.end; thread++)
        first = weft_object_holding(machine, kind, thread);
    for (int thread = threads.end - 1; last < 0 && thread >= threads.first; thread--)
        last = weft_object_holding(machine, kind, thread);
    return (weft_object_range){first, first < 0 ? 0 : last - first + 1};
}

static int depth_holding(const weft_machine *machine, weft_threads threads) {
    int depth = INT_MAX;
    for (int thread = threads.first + 1; thread < threads.end; thread++)
        depth = WEFT_MIN(depth, machine->forks.items[thread]);
    return depth;
}

weft_threads weft_machine_enclose(const weft_machine *machine, weft_threads threads) {
    int depth = depth_holding(machine, threads);
    while (threads.first > 0 && machine->forks.items[threads.first] >= depth)
        threads.first--;
    while (threads.end < machine->thread_count && machine->forks.items[threads.end] >= depth)
        threads.end++;
    return threads;
}

void weft_machine_add(const weft_machine *machine, weft_threads threads, weft_processors *set) {
    for (int thread = threads.first; thread < threads.end; thread++)
        weft_processors_add(set, machine->numbers.items[thread % machine->thread_count]);
}

// Each branch of the range gets shares in proportion to its threads, and one that gets none joins
// the share before it. `atom` is the kind of object that is not divided.
static void divide(const weft_machine *machine, weft_threads range, int atom, int count,
                   weft_threads *shares) {
    bool is_atom = weft_object_holding(machine, atom, range.first) ==
                   weft_object_holding(machine, atom, range.end - 1);
    if (count == 1 || is_atom) {
        for (int i = 0; i < count; i++)
            shares[i] = range;
        return;
    }
    const int *forks = machine->forks.items;
    int depth = depth_holding(machine, range);

    int64_t weight = range.end - range.first;
    int given = 0;
    for (weft_threads branch = {.end = range.first}; branch.end < range.end;) {
        branch.first = branch.end++;
        while (branch.end < range.end && forks[branch.end] > depth)
            branch.end++;
        int due = (int)(((int64_t)(branch.end - range.first) * count + weight - 1) / weight);
        if (due > given)
            divide(machine, branch, atom, due - given, shares + given);
        else
            shares[given - 1].end = branch.end;
        given = due;
    }
}

void weft_machine_share(const weft_machine *machine, int count, weft_threads *shares) {
    bool whole_cores = count <= weft_object_count(machine, WEFT_PART_CORE);
    weft_threads all = {0, machine->thread_count};
    divide(machine, all, whole_cores ? WEFT_PART_CORE : WEFT_PART_THREAD, count, shares);
}
