// Which processors each rank may use.
#include <hwloc.h>
#include <hwloc/glibc-sched.h>

#include "cli/mpiexec/job.h"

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
    return !hwloc_topology_load(*topology);
}

// With a `kind`, each rank gets the first object of that kind that its share touches.
static weft_processors *divide(hwloc_topology_t topology, const hwloc_obj_type_t *kind) {
    int ranks = weft_launch.size;
    bool whole_cores = ranks <= hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
    WEFT_SCOPED hwloc_cpuset_t *shares = WEFT_NEW(hwloc_cpuset_t, ranks);
    hwloc_obj_t root = hwloc_get_root_obj(topology);
    hwloc_distrib(topology, &root, 1, shares, ranks,
                  whole_cores ? hwloc_get_type_depth(topology, HWLOC_OBJ_CORE) : INT_MAX, 0);

    weft_processors *sets = WEFT_NEW(weft_processors, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        hwloc_obj_t object =
            kind ? hwloc_get_next_obj_covering_cpuset_by_type(topology, shares[rank], *kind, NULL)
                 : NULL;
        hwloc_const_cpuset_t share = object ? object->cpuset : shares[rank];
        char list[1024];
        hwloc_bitmap_list_snprintf(list, sizeof list, share);
        if (weft_launch.report_binding)
            fprintf(stderr, "mpiexec: rank %d is bound to processors %s\n", rank, list);
        hwloc_cpuset_to_glibc_sched_affinity(topology, share, sets[rank].sets, sizeof *sets);
        hwloc_bitmap_free(shares[rank]);
    }
    return sets;
}

int weft_bind(weft_processors **sets) {
    const char *binding = weft_launch.binding;
    bool wanted = binding ? strcasecmp(binding, "none") != 0
                          : weft_launch.size > 1 && weft_launch.size <= weft_processor_count();
    hwloc_obj_type_t kind;
    if (wanted && binding)
        WEFT_TRY(read_kind(binding, &kind));

    hwloc_topology_t topology;
    if (wanted && load_topology(&topology)) {
        *sets = divide(topology, binding ? &kind : NULL);
        hwloc_topology_destroy(topology);
    } else if (wanted && binding) {
        return weft_fail(WEFT_ERR_SYSTEM, "-bind-to: hwloc cannot read this host's layout: %m");
    } else if (weft_launch.report_binding) {
        fputs("mpiexec: the ranks are not bound\n", stderr);
    }
    return WEFT_OK;
}
