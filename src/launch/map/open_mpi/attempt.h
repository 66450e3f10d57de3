// Open MPI places a job in three steps: it maps each process to a host or an object in one, binds
// it to objects there, and then numbers the processes.
//
// Versions 4.1 and 5.0 differ in each step. A line is tried as 4.1 would take it, or as 5.0 would
// if it has words that only that knows; then as the other would; and last with oversubscription,
// which Weft allows unless told not to.
#pragma once

#include "launch/map/layout.h"

typedef struct {
    int program, host;
    int node;         // the host's position among the program's
    int kind, object; // what it is mapped to
    char *processors; // or NULL
    int order[3];     // its rank is its position by program and then by these
} weft_process;

// A host, as one list has it.
typedef struct {
    int host;
    const weft_machine *machine;
    int slots, most_slots, used;
    int next_object;
} weft_node;

typedef WEFT_ARRAY(weft_node) weft_nodes;

typedef struct {
    weft_layout *layout;
    weft_open_mpi_rules rules; // with the version's defaults filled in
    bool binds_by_default;     // so a binding that fails is no error
    bool oversubscribed;
    bool unbound;                       // the default binding has been given up
    WEFT_ARRAY(weft_process) processes; // in the order in which they were mapped
    int **loads; // by host and object of the binding's kind: the processes bound to it
} weft_attempt;

// The kind of object that counts as a CPU.
static inline int weft_cpu_kind(const weft_open_mpi_rules *rules) {
    return rules->threads_as_cpus ? WEFT_PART_THREAD : WEFT_PART_CORE;
}

static inline const char *weft_node_name(const weft_attempt *attempt, const weft_node *node) {
    return attempt->layout->map->hosts.items[node->host].name;
}

// Maps and binds up to `wanted` processes of a program. It fails if it maps fewer, unless it may.
int weft_map_program(weft_attempt *attempt, int program, weft_nodes *nodes, int wanted,
                     bool may_fall_short);

// Binds a process that has been mapped. Version 5 passes over an object that has no CPUs left, and
// then this says `is_full`, where version 4 fails.
int weft_bind_process(weft_attempt *attempt, const weft_node *node, weft_process *process,
                      bool *is_full);

// Whether processes bound so far leave too few CPUs in an object of the mapping for that many more.
bool weft_is_crowded(const weft_attempt *attempt, const weft_node *node, int object, int processes);

// Binds a process to the CPUs of a rank file's line.
int weft_bind_to_slots(const weft_attempt *attempt, const weft_machine *machine, const char *list,
                       weft_process *process);

// Sorts the processes by rank.
int weft_rank_processes(weft_attempt *attempt);
