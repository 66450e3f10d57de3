#include "cli/commands/slurm/cluster.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/order.h"
#include "base/setting.h"
#include "cli/commands/slurm/listing.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

// A state is a word and signs. Those here say that the node does not answer, or is to be serviced.
static bool is_up(const char *state) {
    return weft_begins_with(state, "idle|alloc|mix|comp|plnd|resv|maint|pow") &&
           !strpbrk(state, "*@^");
}

static int kind_of(weft_cluster *cluster, const json_t *row) {
    weft_node_kind kind = {(double)weft_field_number(row, "CPUs"),
                           (double)weft_field_number(row, "Memory"), weft_field(row, "Features"),
                           weft_field(row, "Gres")};
    WEFT_SCOPED char *name =
        weft_format("%g %g %s %s", kind.cpus, kind.memory, kind.features, kind.resources);
    int number = weft_names_add(&cluster->kind_names, name);
    if ((size_t)number == cluster->kinds.count)
        WEFT_PUSH(cluster->kinds, kind);
    return number;
}

static weft_slurm_node read_node(weft_cluster *cluster, const json_t *row) {
    weft_slurm_node node = {.kind = kind_of(cluster, row),
                            .up = is_up(weft_field(row, "StateCompact"))};
    if (weft_fabric_host(cluster->fabric, weft_field(row, "NodeList"), &node.host))
        node.host = -1;
    const char *idle = strchr(weft_field(row, "CPUsState"), '/'); // allocated/idle/other/total
    node.free_cpus = idle ? strtod(idle + 1, NULL) : 0;
    node.free_memory =
        (double)(weft_field_number(row, "Memory") - weft_field_number(row, "AllocMem"));
    return node;
}

// sinfo has a row for each node in each of its partitions.
static void add_row(weft_cluster *cluster, const json_t *row) {
    int node = weft_names_add(&cluster->node_names, weft_field(row, "NodeList"));
    if ((size_t)node == cluster->nodes.count)
        WEFT_PUSH(cluster->nodes, read_node(cluster, row));
    int partition = weft_names_add(&cluster->partition_names, weft_field(row, "PartitionName"));
    if ((size_t)partition == cluster->partitions.count)
        WEFT_PUSH(cluster->partitions,
                  (weft_slurm_partition){.tier = weft_field_number(row, "PriorityTier")});
    WEFT_PUSH(cluster->partitions.items[partition].nodes, node);
}

int weft_cluster_read(const weft_fabric *fabric, weft_cluster *cluster) {
    *cluster = (weft_cluster){.fabric = fabric};
    WEFT_TRY(weft_slurm_rows("sinfo",
                             "NodeList,PartitionName,PriorityTier,StateCompact,CPUs,CPUsState,"
                             "Memory,AllocMem,Features,Gres",
                             (const char *[]){"--Node", NULL}, &cluster->node_rows));
    WEFT_TRY(weft_slurm_show("reservations", &cluster->reservation_rows));
    json_t *row;
    size_t index;
    json_array_foreach (cluster->node_rows, index, row)
        add_row(cluster, row);
    time_t now = time(NULL);
    json_array_foreach (cluster->reservation_rows, index, row) {
        weft_slurm_reservation reservation = {weft_field(row, "ReservationName"),
                                              (double)(weft_field_number(row, "StartTime") - now),
                                              (double)(weft_field_number(row, "EndTime") - now),
                                              {0}};
        weft_known_hosts(fabric, weft_field(row, "Nodes"), &reservation.hosts);
        WEFT_PUSH(cluster->reservations, reservation);
    }
    return WEFT_OK;
}

void weft_cluster_free(weft_cluster *cluster) {
    for (size_t i = 0; i < cluster->partitions.count; i++)
        free(cluster->partitions.items[i].nodes.items);
    for (size_t i = 0; i < cluster->reservations.count; i++)
        free(cluster->reservations.items[i].hosts.items);
    free(cluster->nodes.items);
    free(cluster->kinds.items);
    free(cluster->partitions.items);
    free(cluster->reservations.items);
    weft_names_free(&cluster->node_names);
    weft_names_free(&cluster->kind_names);
    weft_names_free(&cluster->partition_names);
    json_decref(cluster->node_rows);
    json_decref(cluster->reservation_rows);
}

// squeue prints [[DAYS-]HOURS:]MINUTES:SECONDS; and INVALID for a job that is past its limit.
double weft_job_seconds(const weft_slurm_job *job) {
    const char *text = weft_field(job->row, "TimeLeft");
    if (!strcmp(text, "INVALID") || !strcmp(weft_field(job->row, "State"), "COMPLETING"))
        return 1;
    if (!isdigit((unsigned char)*text))
        return WEFT_UNLIMITED_SECONDS;
    double seconds = 0;
    for (char *end;; text = end + 1) {
        seconds += (double)strtol(text, &end, 10);
        if (!*end)
            return fmax(seconds, 1);
        seconds *= *end == '-' ? 24 : 60;
    }
}

// In MiB, which is the unit of a bare number.
static double read_memory(const char *text) {
    double amount = 0;
    const char *unit = weft_scan_number(text, &amount), *units = "KMGTP";
    const char *found = unit && *unit ? strchr(units, *unit) : NULL;
    return found ? amount * pow(1024, (double)(found - units) - 1) : amount;
}

// What follows `key` in the job's totals, as in cpu=8,mem=4G,node=2.
static const char *total_of(const weft_slurm_job *job, const char *key) {
    const char *found = strstr(weft_field(job->row, "tres-alloc"), key);
    return found ? found + strlen(key) : "0";
}

typedef struct {
    double cpus, memory;             // of the whole job
    double least_cpus, least_memory; // on any one host
} job_size;

static job_size size_of(const weft_slurm_job *job) {
    job_size size = {.cpus = (double)weft_field_number(job->row, "NumCPUs"),
                     .least_cpus = fmax((double)weft_field_number(job->row, "MinCpus"), 1),
                     .least_memory = read_memory(weft_field(job->row, "MinMemory"))};
    size.memory = size.least_memory > 0 ? read_memory(total_of(job, ",mem=")) : 0;
    return size;
}

static bool has_features(const weft_node_kind *kind, const weft_slurm_job *job) {
    const char *constraint = weft_field(job->row, "Feature");
    bool constraint_met =
        !weft_constraint_is_plain(constraint) || weft_meets_constraint(kind->features, constraint);
    return constraint_met &&
           weft_meets_resources(kind->resources, weft_field(job->row, "tres-per-node"), 1);
}

// The fewest nodes of a kind that hold the job; 0 if no number of them does.
static int count_needed(const weft_node_kind *kind, const weft_slurm_job *job, int available) {
    job_size size = size_of(job);
    if (!has_features(kind, job) || kind->cpus < size.least_cpus ||
        kind->memory < size.least_memory)
        return 0;
    double usable_cpus = floor(kind->cpus / size.least_cpus) * size.least_cpus;
    double count = fmax(strtod(total_of(job, ",node="), NULL), ceil(size.cpus / usable_cpus));
    count = fmax(fmax(count, 1), ceil(size.memory / fmax(kind->memory, 1)));
    const char *resources = weft_field(job->row, "tres-per-job");
    if (count > available || !weft_meets_resources(kind->resources, resources, available))
        return 0;
    while (!weft_meets_resources(kind->resources, resources, (int)count))
        count++;
    return (int)count;
}

static void apply_reservations(const weft_cluster *cluster, const weft_slurm_job *job,
                               double *opens) {
    const char *wanted = weft_field(job->row, "Reservation");
    double seconds = weft_job_seconds(job);
    for (size_t i = 0; i < cluster->reservations.count; i++) {
        const weft_slurm_reservation *reservation = &cluster->reservations.items[i];
        bool own = weft_list_has(wanted, reservation->name);
        for (size_t j = 0; j < reservation->hosts.count; j++) {
            double *from = &opens[reservation->hosts.items[j]];
            if (own)
                *from = fmax(*from, reservation->start);
            else if (!*wanted && reservation->start < *from + seconds)
                *from = fmax(*from, reservation->end);
        }
    }
}

// By host, whether the job's own host lists and its reservation allow it. The caller frees them.
static bool *allowed_hosts(const weft_cluster *cluster, const weft_slurm_job *job) {
    WEFT_SCOPED weft_ints reserved = {0}, excluded = {0};
    for (size_t i = 0; i < cluster->reservations.count; i++) {
        const weft_slurm_reservation *reservation = &cluster->reservations.items[i];
        if (weft_list_has(weft_field(job->row, "Reservation"), reservation->name))
            WEFT_EXTEND(reserved, reservation->hosts.items, reservation->hosts.count);
    }
    bool *allowed = WEFT_NEW(bool, cluster->fabric->hosts);
    memset(allowed, !reserved.count, (size_t)cluster->fabric->hosts);
    for (size_t i = 0; i < reserved.count; i++)
        allowed[reserved.items[i]] = true;
    weft_known_hosts(cluster->fabric, job->excluded, &excluded);
    for (size_t i = 0; i < excluded.count; i++)
        allowed[excluded.items[i]] = false;
    return allowed;
}

void weft_cluster_fit(const weft_cluster *cluster, const weft_slurm_job *job, int partition,
                      weft_job_fit *fit) {
    const weft_ints *members = &cluster->partitions.items[partition].nodes;
    WEFT_SCOPED bool *allowed = allowed_hosts(cluster, job);
    WEFT_SCOPED int *needed = WEFT_NEW(int, cluster->kinds.count);
    for (size_t kind = 0; kind < cluster->kinds.count; kind++)
        needed[kind] = count_needed(&cluster->kinds.items[kind], job, (int)members->count);
    fit->count = INT_MAX;
    for (size_t i = 0; i < members->count; i++) {
        const weft_slurm_node *node = &cluster->nodes.items[members->items[i]];
        if (node->host >= 0 && allowed[node->host] && needed[node->kind])
            fit->count = WEFT_MIN(fit->count, needed[node->kind]);
    }
    fit->most = WEFT_MAX(fit->count, (int)weft_field_number(job->row, "NumNodes"));
    fit->suitable = 0;
    for (int host = 0; host < cluster->fabric->hosts; host++)
        fit->opens[host] = INFINITY;
    job_size size = size_of(job);
    for (size_t i = 0; i < members->count; i++) {
        const weft_slurm_node *node = &cluster->nodes.items[members->items[i]];
        if (node->host < 0 || !allowed[node->host] || needed[node->kind] != fit->count)
            continue;
        fit->suitable++;
        fit->opens[node->host] = node->up ? 0 : INFINITY;
        fit->room[node->host] = node->free_cpus >= ceil(size.cpus / fit->count) &&
                                node->free_memory >= size.memory / fit->count;
    }
    apply_reservations(cluster, job, fit->opens);
}

char *weft_cluster_others(const weft_cluster *cluster, const weft_slurm_job *job,
                          const weft_ints *hosts) {
    WEFT_SCOPED bool *in_partitions = WEFT_NEW(bool, cluster->nodes.count);
    for (size_t i = 0; i < cluster->partitions.count; i++) {
        const weft_ints *members = &cluster->partitions.items[i].nodes;
        if (!weft_list_has(weft_field(job->row, "Partition"), cluster->partition_names.items[i]))
            continue;
        for (size_t j = 0; j < members->count; j++)
            in_partitions[members->items[j]] = true;
    }
    WEFT_SCOPED weft_ints others = {0};
    for (int node = 0; node < (int)cluster->nodes.count; node++) {
        const int *host = &cluster->nodes.items[node].host;
        bool chosen =
            *host >= 0 && bsearch(host, hosts->items, hosts->count, sizeof(int), weft_compare_ints);
        if (in_partitions[node] && !chosen)
            WEFT_PUSH(others, node);
    }
    return weft_hostlist_text(cluster->node_names.items, &others);
}
