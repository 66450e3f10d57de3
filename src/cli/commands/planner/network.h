// What the commands that model a network share: their options, and opening what those name.
#pragma once

#include "cli/command.h"
#include "flow/batch.h"

// clang-format off
#define WEFT_FABRIC_OPTIONS                                                                        \
    {"routes", "FILE", "InfiniBand forwarding tables, from ibroute or dump_fts"},                  \
    {"bandwidth", "SPEED", "of links whose speed FABRIC does not give (100Gbit)"},                 \
    {"latency", "TIME", "of each link, such as 1us (0)"}
#define WEFT_TRAFFIC_OPTIONS                                                                       \
    {"ranks", "N", "the ranks that a pattern covers (all that fit)"},                              \
    {"hosts", "HOSTLIST", "the hosts, in rank order, or a file of them (all)"},                    \
    {"ranks-per-host", "N", "consecutive ranks on each host (1)"},                                 \
    {"tolerance", "SHARE", "merge nearby events; 0.01 keeps the time within about 1% (0)"}
// clang-format on

#define WEFT_FABRIC_HELP                                                                           \
    "FABRIC is topology.conf, topology.yaml, the output of `scontrol show topology` or\n"          \
    "ibnetdiscover, an edge list, or one of\n"                                                     \
    "  fat-tree:leaves=32,hosts=32,spines=16   fat-tree:k=16   torus:8x8x8   mesh:16x16\n"         \
    "  hypercube:8   dragonfly:groups=9,routers=4,hosts=2   random:switches=512,degree=6,seed=1"
#define WEFT_TRAFFIC_HELP                                                                          \
    "TRAFFIC is a CSV file headed src,dst,bytes, a square matrix of bytes, or one of\n"            \
    "  alltoall:64KiB   stencil2d:1MiB   stencil3d:1MiB   ring:1MiB   shift:1MiB,by=4\n"           \
    "  incast:64KiB   random:degree=6,bytes=1MiB,seed=1"

int weft_option_duration(const weft_arguments *arguments, const char *name, double *seconds);

// Cuts off a line's comment, and makes blanks of the quotes and separators round its host lists.
char *weft_plain_row(char *line);

// Reads the hosts of an option that gives a host list, or the name of a file that holds one.
int weft_option_hosts(const weft_arguments *arguments, const char *name, const weft_fabric *fabric,
                      weft_ints *hosts);

// For a command with WEFT_FABRIC_OPTIONS.
int weft_option_fabric(const weft_arguments *arguments, weft_fabric_options *options);
int weft_open_fabric(const weft_arguments *arguments, const char *source, weft_fabric **fabric);

// The operands FABRIC and TRAFFIC, for a command that has WEFT_TRAFFIC_OPTIONS too.
typedef struct {
    weft_fabric *fabric;
    weft_router *router;
    weft_traffic traffic;
    weft_ints hosts; // by rank; there may be more than there are ranks
    weft_batch batch;
    double tolerance;
} weft_scene;

// Opens the scene, hands it to `use`, and frees it.
int weft_with_scene(const weft_arguments *arguments, json_t *result,
                    int (*use)(const weft_arguments *, weft_scene *, json_t *));

// Writes the file that an option names, if it was given.
int weft_option_write(const weft_arguments *arguments, const char *name,
                      void (*write)(const void *subject, FILE *stream), const void *subject);

// The names of the given hosts, as a list.
json_t *weft_host_names(const weft_fabric *fabric, const int *hosts, int count);

// Shows a result without one of its keys, whose value is too long for people.
void weft_show_without(const json_t *result, const char *key);

static inline void weft_put_whole(json_t *object, const char *key, long value) {
    json_object_set_new(object, key, json_integer(value));
}

static inline void weft_put_real(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, json_real(value));
}

static inline void weft_put_text(json_t *object, const char *key, const char *value) {
    json_object_set_new(object, key, json_string(value));
}
