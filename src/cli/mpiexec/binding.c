#include "cli/mpiexec/binding.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>

static int read_kind(const char *binding, hwloc_obj_type_t *kind) {
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(binding, ":"), binding);
    if (!strcasecmp(name, "hwthread"))
        *kind = HWLOC_OBJ_PU;
    else if (hwloc_type_sscanf(name, kind, NULL, 0))
        return weft_fail(WEFT_ERR_INPUT,
                         "-bind-to: '%s' is not none, hwthread, core, l2cache, l3cache, numa or "
                         "socket",
                         binding);
    return WEFT_OK;
}

// Plug-ins, which find devices, and the x86 probe, which visits every processor, would take most of
// a small job's start-up time.
static bool load_topology(hwloc_topology_t *topology) {
    static const char plug_ins[] = "HWLOC_PLUGINS_PATH";
    bool chosen = getenv(plug_ins);
    setenv(plug_ins, "", false);
    int failure = hwloc_topology_init(topology);
    if (!chosen)
        unsetenv(plug_ins);
    if (failure)
        return false;

    hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_io_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                            HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
    if (!hwloc_topology_load(*topology))
        return true;
    hwloc_topology_destroy(*topology);
    return false;
}

// Changes `share` to the first object of that kind that it touches.
static void fit_to_kind(hwloc_topology_t topology, hwloc_obj_type_t kind, hwloc_cpuset_t share) {
    hwloc_obj_t object = hwloc_get_next_obj_covering_cpuset_by_type(topology, share, kind, NULL);
    if (object)
        hwloc_bitmap_copy(share, object->cpuset);
}

static void report_share(int rank, hwloc_const_cpuset_t share) {
    char list[1024];
    hwloc_bitmap_list_snprintf(list, sizeof list, share);
    fprintf(stderr, "mpiexec: rank %d is bound to processors %s\n", rank, list);
}

static hwloc_cpuset_t *divide(hwloc_topology_t topology, int ranks) {
    bool whole_cores = ranks <= hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
    hwloc_cpuset_t *shares = weft_alloc_zero(ranks, sizeof *shares);
    hwloc_obj_t root = hwloc_get_root_obj(topology);
    hwloc_distrib(topology, &root, 1, shares, ranks,
                  whole_cores ? hwloc_get_type_depth(topology, HWLOC_OBJ_CORE) : INT_MAX, 0);
    return shares;
}

int weft_bind(const char *binding, int ranks, bool report, weft_processors **sets) {
    hwloc_obj_type_t kind = HWLOC_OBJ_MACHINE;
    bool wanted =
        binding ? strcasecmp(binding, "none") != 0 : ranks > 1 && ranks <= weft_processor_count();
    if (wanted && binding)
        WEFT_TRY(read_kind(binding, &kind));

    hwloc_topology_t topology;
    *sets = NULL;
    if (!wanted || !load_topology(&topology)) {
        if (wanted && binding)
            return weft_fail(WEFT_ERR_SYSTEM, "-bind-to: hwloc cannot read this host's layout: %m");
        if (report)
            fputs("mpiexec: the ranks are not bound\n", stderr);
        return WEFT_OK;
    }

    hwloc_cpuset_t *shares = divide(topology, ranks);
    *sets = weft_alloc_zero(ranks, sizeof **sets);
    for (int rank = 0; rank < ranks; rank++) {
        if (binding)
            fit_to_kind(topology, kind, shares[rank]);
        if (report)
            report_share(rank, shares[rank]);
        hwloc_cpuset_to_glibc_sched_affinity(topology, shares[rank], (*sets)[rank].sets,
                                             sizeof **sets);
        hwloc_bitmap_free(shares[rank]);
    }
    free(shares);
    hwloc_topology_destroy(topology);
    return WEFT_OK;
}
