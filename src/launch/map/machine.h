// A host's processors, as far as mapping needs to know them: its hardware threads in hwloc's
// logical order, in which each core, cache, NUMA node and socket is a range. Only the threads that
// the job may use are there.
#pragma once

#include "base/array.h"
#include "base/processors.h"
#include "engine/host/topology.h"

// The kinds of object are those of weft_host_part, and the host itself.
enum { WEFT_PART_HOST = WEFT_HOST_PARTS, WEFT_OBJECT_KINDS };

// The threads from `first` up to, and without, `end`.
typedef struct {
    int first, end;
} weft_threads;

typedef struct {
    int thread_count;
    weft_ints numbers; // by thread: the kernel's number for it
    weft_ints forks;   // by thread: the depth in hwloc's tree at which it parts from the one before
    WEFT_ARRAY(weft_threads) objects[WEFT_OBJECT_KINDS]; // none of a kind that the host lacks
    bool simulated; // HWLOC_SYNTHETIC or HWLOC_XMLFILE describes it, and it is not the real one
    const char *unknown; // if not NULL, why only the number of threads is known
} weft_machine;

// Reads what weft_machine_describe wrote. The text must last. Free the machine in any case.
int weft_machine_read(const char *description, weft_machine *machine);
void weft_machine_free(weft_machine *machine);

// Whether hwloc is told to see another machine than this.
bool weft_machine_is_described(void);

static inline int weft_object_count(const weft_machine *machine, int kind) {
    return (int)machine->objects[kind].count;
}

// The index of the object of that kind which holds the thread, or -1.
int weft_object_holding(const weft_machine *machine, int kind, int thread);

// The indices of the objects of a kind that hold any of some threads.
typedef struct {
    int first, count;
} weft_object_range;

weft_object_range weft_objects_touching(const weft_machine *machine, int kind,
                                        weft_threads threads);

// The threads of the smallest object in hwloc's tree, of whatever kind, that holds two or more.
weft_threads weft_machine_enclose(const weft_machine *machine, weft_threads threads);

// Adds the kernel's numbers for some threads to a set. Threads beyond the last go round.
void weft_machine_add(const weft_machine *machine, weft_threads threads, weft_processors *set);

// Cuts the host into equal shares that follow its sockets and caches, and that are whole cores if
// there are enough. With more shares than threads, some are the same.
void weft_machine_share(const weft_machine *machine, int count, weft_threads *shares);
