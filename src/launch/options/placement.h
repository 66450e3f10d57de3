// How ranks are to be placed and bound. Launchers give different meanings to the same words, such
// as `bind-to core`, so the words are first gathered as directives. Then one launcher's syntax is
// chosen, and they are read in that.
#pragma once

#include "base/array.h"
#include "base/words.h"

typedef enum {
    WEFT_MAP_BY,
    WEFT_BIND_TO,
    WEFT_RANKS_PER_HOST,
    WEFT_NO_LOCAL,
    WEFT_OVERSUBSCRIBE,
    WEFT_RANK_MAP,
    WEFT_HOST_ORDER,
    // Those from here on are Open MPI's alone.
    WEFT_RANK_BY,
    WEFT_RANK_FILE,
    WEFT_CPU_LIST,
    WEFT_CPUS_PER_RANK,
    WEFT_THREADS_AS_CPUS,
    WEFT_NO_OVERSUBSCRIBE,
    WEFT_PHYSICAL_NUMBERS,
    WEFT_DIRECTIVES
} weft_directive;

typedef struct {
    const char *value;  // NULL if it was not given
    const char *source; // the option or variable, as the user wrote it
} weft_given;

// What an option says of the launcher that a command line was written for.
typedef enum {
    WEFT_NO_SIGN = 0,
    WEFT_HINT_OF_HYDRA = 1,
    WEFT_HINT_OF_OPEN_MPI = 2,
    WEFT_SURELY_OPEN_MPI = 4,
    WEFT_SURELY_VERSION_5 = 8,
    WEFT_HYDRAS_HOSTS = 16 // -hosts, which is Weft's own spelling too
} weft_sign;

typedef enum {
    WEFT_OWN_SYNTAX,
    WEFT_HYDRA_SYNTAX,
    WEFT_INTEL_SYNTAX,
    WEFT_OPEN_MPI_SYNTAX
} weft_syntax;

// Some objects in a row: `core:2`. The kinds are those of launch/map/machine.h.
typedef struct {
    int kind, count;
} weft_objects;

typedef struct {
    enum {
        WEFT_HYDRA_SHARES, // nothing was said, so Weft's default holds
        WEFT_HYDRA_NONE,
        WEFT_HYDRA_OBJECTS,
        WEFT_HYDRA_IN_TURN, // one processor each, by the kernel's numbers
        WEFT_HYDRA_LISTS
    } how;
    weft_objects objects;
    weft_words lists; // of processors, for a host's ranks in order
    bool lists_repeat;
} weft_hydra_binding;

// Intel MPI's domains: one object, or some hardware threads, for each rank.
typedef struct {
    weft_objects size;
    bool compact; // or else they are divided among the sockets
} weft_intel_domain;

// A line of a rank file.
typedef struct {
    const char *host; // or +n2, for the third of the job's hosts
    const char *cpus; // as in 1:0-2, or NULL
} weft_rank_line;

typedef struct {
    enum {
        WEFT_MAP_DEFAULT,
        WEFT_MAP_SLOT,
        WEFT_MAP_NODE,
        WEFT_MAP_OBJECT,
        WEFT_MAP_PATTERN, // ppr
        WEFT_MAP_SEQUENCE,
        WEFT_MAP_RANK_FILE,
        WEFT_MAP_CPU_LIST
    } mapper;
    int map_kind, per_object;
    int cpus_per_rank; // PE, or 0
    bool span, threads_as_cpus, oversubscribe, no_oversubscribe;
    const char *file;
    WEFT_ARRAY(weft_rank_line) rank_lines; // by rank
    bool physical;                         // their numbers are the kernel's, of hardware threads
    weft_ints cpus;                        // the CPU list, in logical numbers
    bool ordered;                          // each rank gets one of those, and not all

    enum {
        WEFT_RANK_DEFAULT,
        WEFT_RANK_SLOT,
        WEFT_RANK_NODE,
        WEFT_RANK_OBJECT,
        WEFT_RANK_FILL,
        WEFT_RANK_SPAN
    } ranker;
    int rank_kind; // negative for that of the mapping

    enum { WEFT_BIND_DEFAULT, WEFT_BIND_NONE, WEFT_BIND_OBJECT } binder;
    int bind_kind;
    bool overload, if_supported;

    bool version_5; // the line has words that Open MPI 4 does not know
} weft_open_mpi_rules;

extern struct weft_placement {
    weft_given given[WEFT_DIRECTIVES];
    WEFT_ARRAY(weft_given) parameters; // from -mca, with the name as the source
    int signs;                         // of weft_sign
    bool only_here;                    // -launcher fork
    bool ignore_allocation;            // -rmk user

    // weft_placement_settle fills in the rest.
    weft_syntax syntax;
    int ranks_per_host; // or 0
    bool no_local;
    int host_order;     // by slots: 1 for rising, -1 for falling, 0 for as listed
    weft_ints rank_map; // for each rank, the index of its host in the list
    weft_hydra_binding binding;
    weft_objects mapping; // Hydra's; the count is 0 if it is as the binding
    weft_intel_domain domain;
    weft_open_mpi_rules open_mpi;
} weft_placement;

// Fails if the directive has been given another value.
int weft_placement_give(weft_directive directive, const char *value, const char *source);

// Gives a directive a value unless it has one.
void weft_placement_suggest(weft_directive directive, const char *value, const char *source);

int weft_placement_settle(void);

// Fails with the directive's source before the latest message.
int weft_placement_blame(weft_directive directive);

// The kind of object that the text names, up to a colon; or -1.
int weft_object_kind(const char *text);
const char *weft_object_name(int kind);

// A part of a rank file's list of CPUs. They are numbered within the socket, unless that is
// negative.
typedef struct {
    int socket, first, last; // a negative `last` stands for all
} weft_slot_range;

typedef int weft_slot_visitor(weft_slot_range range, void *context);

// With no `visit`, this only checks the list.
int weft_slot_list_read(const char *list, weft_slot_visitor *visit, void *context);

// ---- For placement.c and options.c: each launcher's own words

// Notes `-mca NAME VALUE`.
void weft_open_mpi_note_parameter(const char *name, const char *value);

// Turns those parameters, and then the environment's, into directives.
int weft_open_mpi_read_parameters(void);
int weft_open_mpi_read_variables(void);
int weft_open_mpi_read(weft_open_mpi_rules *rules);
int weft_rank_file_read(const char *path, weft_open_mpi_rules *rules);

int weft_hydra_read_binding(const char *text, weft_hydra_binding *binding);
int weft_hydra_read_mapping(const char *text, weft_objects *mapping);
int weft_hydra_read_rank_map(const char *text, weft_ints *hosts);

// The first of Intel MPI's variables for pinning that is set, or NULL.
const char *weft_intel_variable(void);
int weft_intel_read(void);
