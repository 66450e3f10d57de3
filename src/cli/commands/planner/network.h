// What the commands that model a network share: their options, and opening what those name.
#pragma once

#include "base/array.h"
#include "cli/command.h"
#include "fabric/route.h"
#include "flow/batch.h"
#include "flow/traffic.h"
#include "plan/allocate.h"

// clang-format off
#define WEFT_FABRIC_OPTIONS                                                                        \
    {"routes", "FILE", "InfiniBand forwarding tables, from ibroute or dump_fts"},                  \
    {"routing", "KIND", "static, hashed over equal paths, or adaptive (static)"},                  \
    {"trunks", "N", "cables in each trunk of a Slurm topology; by level, as in 8/4"},              \
    {"oversubscription", "RATIO", "of a Slurm topology, in place of --trunks (never blocks)"},     \
    {"rails", "N", "adapters on each host, if FABRIC does not list them (1)"},                     \
    {"bandwidth", "SPEED", "of links whose speed FABRIC does not give (100Gbit)"},                 \
    {"latency", "TIME", "of each link, such as 1us (0; in a replay, 100ns)"}
#define WEFT_SCENE_OPTIONS                                                                         \
    WEFT_FABRIC_OPTIONS,                                                                           \
    {"ranks", "N", "the ranks that a pattern covers (all that fit)"},                              \
    {"hosts", "HOSTLIST", "the hosts, in rank order, or a file of them (all)"},                    \
    {"ranks-per-host", "N", "consecutive ranks on each host (1)"},                                 \
    {"tolerance", "SHARE", "merge nearby events; 0.01 keeps the time within about 1% (0)"}
// clang-format on

#define WEFT_FABRIC_HELP                                                                           \
    "FABRIC is topology.conf, topology.yaml, the output of `scontrol show topology`,\n"            \
    "ibnetdiscover or iblinkinfo, an edge list, a Graphviz graph, or one of\n"                     \
    "  fat-tree:leaves=32,hosts=32,spines=16   fat-tree:k=16   torus:8x8x8   mesh:16x16\n"         \
    "  hypercube:8   dragonfly:groups=9,routers=4,hosts=2   random:switches=512,degree=6,seed=1\n" \
    "  slimfly:q=5,hosts=4   hyperx:8x8,hosts=4"
#define WEFT_TRAFFIC_HELP                                                                          \
    "TRAFFIC is a CSV file headed src,dst,bytes, a square matrix of bytes, a Matrix\n"             \
    "Market file, the output of Open MPI's monitoring, or one of\n"                                \
    "  alltoall:64KiB   stencil2d:1MiB   stencil3d:1MiB   ring:1MiB   shift:1MiB,by=4\n"           \
    "  incast:64KiB   random:degree=6,bytes=1MiB,seed=1"

int weft_option_duration(const weft_arguments *arguments, const char *name, double *seconds);

// For a command with WEFT_FABRIC_OPTIONS. With no `source`, the network is Slurm's.
int weft_open_fabric(const weft_arguments *arguments, const char *source, weft_fabric **fabric);

// The same for a command that neither chooses nor writes hosts, and so can do without their names.
int weft_open_any_fabric(const weft_arguments *arguments, const char *source, weft_fabric **fabric);
int weft_need_host_names(const weft_fabric *fabric);

// Adds to a result's list `assumed` what the network's source left open.
void weft_put_assumptions(json_t *result, const weft_fabric *fabric);
void weft_put_assumption(json_t *result, const char *sentence);

// Reads an option that gives a host list, or the name of a file of hosts; without it, lists all.
// `by_rank` says that their order and repeats matter. Of Slurm's nodes, "free" takes the idle ones.
int weft_option_hosts(const weft_arguments *arguments, const char *name, const weft_fabric *fabric,
                      bool by_rank, weft_ints *hosts);

typedef struct {
    char *id; // or NULL
    weft_ints hosts;
    weft_class class; // insensitive, unless the file gives one
    bool has_class;
    bool paused; // it holds its hosts, but does not run
} weft_listed_job;

typedef WEFT_ARRAY(weft_listed_job) weft_listed_jobs;

// Appends the jobs that hold hosts, from what squeue or scontrol printed, or from a file with the
// hosts and the class of one on each line. Free them whether this succeeds or not.
int weft_list_jobs(const char *path, const weft_fabric *fabric, weft_listed_jobs *jobs);
void weft_listed_jobs_free(weft_listed_jobs *jobs);

// Tells the allocator of the jobs in such a file.
int weft_read_jobs(const char *path, const weft_fabric *fabric, weft_allocator *allocator);

// The operands FABRIC and TRAFFIC, for a command with WEFT_SCENE_OPTIONS.
typedef struct {
    weft_fabric *fabric;
    weft_router *router;
    weft_traffic traffic;
    weft_ints hosts; // by rank; there may be more than there are ranks
    weft_batch batch;
    double tolerance;
    bool whole_messages; // set beforehand, for one flow a message even if routing is adaptive
} weft_scene;

int weft_open_scene(const weft_arguments *arguments, weft_scene *scene);

// As weft_put_assumptions, with what was assumed of the traffic too, and `partial` if it is.
void weft_put_scene_assumptions(json_t *result, const weft_scene *scene);

// As weft_traffic_open, and warns if the file is partial.
int weft_open_traffic(const char *path, const weft_fabric *fabric, weft_traffic *traffic);

// The names of the given hosts, as a list.
json_t *weft_host_names(const weft_fabric *fabric, const int *hosts, int count);

static inline void weft_put_whole(json_t *object, const char *key, long value) {
    json_object_set_new(object, key, json_integer(value));
}

// A value that is not finite becomes null.
static inline void weft_put_real(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, json_real(value) ?: json_null());
}

static inline void weft_put_text(json_t *object, const char *key, const char *value) {
    json_object_set_new(object, key, json_string(value));
}
