// Slurm's nodes and reservations at one moment, and which of them a waiting job could use.
#pragma once

#include "base/array.h"
#include "base/names.h"
#include "cli/commands/slurm/gate.h"

#define WEFT_UNLIMITED_SECONDS (365 * 86400.0) // as Slurm's backfill takes a job with no limit

typedef struct {
    int host; // in the network, or -1
    int kind;
    bool up;
    double free_cpus, free_memory; // memory is in MiB
} weft_slurm_node;

// Nodes that are alike.
typedef struct {
    double cpus, memory;
    const char *features, *resources;
} weft_node_kind;

typedef struct {
    weft_ints nodes;
    long tier;
} weft_slurm_partition;

typedef struct {
    const char *name;
    double start, end; // seconds from now
    weft_ints hosts;
} weft_slurm_reservation;

typedef struct {
    const weft_fabric *fabric;
    json_t *node_rows, *reservation_rows;
    weft_names node_names, kind_names, partition_names; // these number the arrays below
    WEFT_ARRAY(weft_slurm_node) nodes;
    WEFT_ARRAY(weft_node_kind) kinds;
    WEFT_ARRAY(weft_slurm_partition) partitions;
    WEFT_ARRAY(weft_slurm_reservation) reservations;
} weft_cluster;

// Free the cluster whether this succeeds or not.
int weft_cluster_read(const weft_fabric *fabric, weft_cluster *cluster);
void weft_cluster_free(weft_cluster *cluster);

// How long a job may yet run.
double weft_job_seconds(const weft_slurm_job *job);

// What a job needs of one partition. The caller provides the arrays, which are by host.
typedef struct {
    int count, most; // hosts: the fewest that hold the job, and the most that it asks for
    int suitable;    // hosts that have what it needs, though they may be down
    double *opens;   // as in weft_waiting_job
    bool *room;
} weft_job_fit;

void weft_cluster_fit(const weft_cluster *cluster, const weft_slurm_job *job, int partition,
                      weft_job_fit *fit);

// The host list of the nodes of the job's partitions, but for those on the given hosts.
char *weft_cluster_others(const weft_cluster *cluster, const weft_slurm_job *job,
                          const weft_ints *hosts);
