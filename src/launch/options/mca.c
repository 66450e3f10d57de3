// Open MPI's MCA parameters, from -mca and the environment. Those that place or bind ranks become
// directives or are refused. The rest tune parts that Weft does not have.
#include <fnmatch.h>
#include <unistd.h>

#include "fabric/text.h"
#include "launch/options/options.h"
#include "launch/options/output.h"
#include "launch/options/placement.h"
#include "launch/options/table.h"

typedef struct {
    const char *names; // with bars between
    weft_directive directive;
    const char *form; // the directive's value, with %s for the parameter's; without, it is a switch
    bool *flag;       // in place of those two
    int (*read)(const char *value);
} parameter;

static int read_mapper(const char *value) {
    if (weft_word_among(value, "seq"))
        weft_placement_suggest(WEFT_MAP_BY, "seq", "the MCA parameter rmaps");
    else if (!weft_word_among(value, "round_robin|ppr|rank_file"))
        return weft_fail(WEFT_ERR_INPUT, "Weft has no mapper '%s'; use --map-by", value);
    return WEFT_OK;
}

static const parameter parameters[] = {
    {"rmaps_base_mapping_policy|rmaps_base_schedule_policy|rmaps_default_mapping_policy|mapby",
     WEFT_MAP_BY, .form = "%s"},
    {"rmaps_base_ranking_policy|rmaps_default_ranking_policy|rankby", WEFT_RANK_BY, .form = "%s"},
    {"hwloc_base_binding_policy|hwloc_default_binding_policy|bindto", WEFT_BIND_TO, .form = "%s"},
    {"hwloc_base_bind_to_core|mpi_paffinity_alone|opal_paffinity_alone", WEFT_BIND_TO,
     .form = "core"},
    {"hwloc_base_bind_to_socket", WEFT_BIND_TO, .form = "socket"},
    {"rmaps_base_bycore", WEFT_MAP_BY, .form = "core"},
    {"rmaps_base_byslot", WEFT_MAP_BY, .form = "slot"},
    {"rmaps_base_bynode", WEFT_MAP_BY, .form = "node"},
    {"rmaps_base_pernode|rmaps_ppr_pernode", WEFT_MAP_BY, .form = "ppr:1:node"},
    {"rmaps_base_n_pernode|rmaps_ppr_n_pernode", WEFT_MAP_BY, .form = "ppr:%s:node"},
    {"rmaps_base_n_persocket|rmaps_ppr_n_persocket", WEFT_MAP_BY, .form = "ppr:%s:socket"},
    {"rmaps_base_pattern|rmaps_ppr_pattern", WEFT_MAP_BY, .form = "ppr:%s"},
    {"rmaps_base_cpus_per_proc|rmaps_base_cpus_per_rank", WEFT_CPUS_PER_RANK, .form = "%s"},
    {"rmaps_base_no_schedule_local", WEFT_NO_LOCAL, .form = ""},
    {"rmaps_base_oversubscribe", WEFT_OVERSUBSCRIBE, .form = ""},
    {"rmaps_base_no_oversubscribe", WEFT_NO_OVERSUBSCRIBE, .form = ""},
    {"rmaps_rank_file_path|orte_rankfile", WEFT_RANK_FILE, .form = "%s"},
    {"rmaps_rank_file_physical", WEFT_PHYSICAL_NUMBERS, .form = ""},
    {"hwloc_base_cpu_list|hwloc_base_cpu_set|hwloc_base_slot_list|hwloc_default_cpu_list",
     WEFT_CPU_LIST, .form = "%s"},
    {"hwloc_base_use_hwthreads_as_cpus", WEFT_THREADS_AS_CPUS, .form = ""},
    {"rmaps", .read = read_mapper},
    {"orte_default_hostfile|prte_default_hostfile", .read = weft_launch_default_host_file},
    {"orte_output_filename", .read = weft_output_read_folder},
    {"hwloc_base_report_bindings", .flag = &weft_launch.show_bindings},
    {"rmaps_base_display_map|rmaps_base_display_devel_map", .flag = &weft_launch.show_map},
    {"ras_base_display_alloc", .flag = &weft_launch.show_hosts},
    {"orte_tag_output", .flag = &weft_output.tags},
    {"orte_timestamp_output", .flag = &weft_output.timestamps},
};

// Of the others, these would change the ranks, their places or their binding.
static const char refused[] =
    "@(rmaps_!(*verbose|*priority|*display*|*inherit)|ras_simulator_*|ras_base_multiplier|"
    "hwloc_base_topo_file|hwloc_use_topo_file|hwloc_@(base|default)_mem_alloc_policy|"
    "@(orte|prte)_@(set_default_slots|default_dash_host|max_vm_size|soft_locations))";

void weft_open_mpi_note_parameter(const char *name, const char *value) {
    WEFT_PUSH(weft_placement.parameters, (weft_given){value, name});
}

static bool is_off(const char *value) {
    return weft_word_among(value, "|0|false|f|no|n|off|disabled");
}

static void apply(const parameter *known, const char *value, const char *source) {
    bool is_list = known->directive == WEFT_CPU_LIST; // for which 0 is a value like any other
    if (is_list ? !*value : is_off(value))
        return;
    const char *form = weft_fill_form(known->form, value);
    // A variable that allows oversubscription is common, and asks for nothing that Weft forbids.
    if (weft_word_among(form, ":oversubscribe")) {
        weft_placement_suggest(WEFT_OVERSUBSCRIBE, "", source);
        return;
    }
    bool shared_with_hydra = known->directive == WEFT_MAP_BY || known->directive == WEFT_BIND_TO;
    if (shared_with_hydra)
        weft_placement.signs |= WEFT_SURELY_OPEN_MPI;
    weft_placement_suggest(known->directive, form, source);
}

static int read_parameter(const char *name, const char *value, const char *source) {
    for (const parameter *known = parameters; known < parameters + WEFT_COUNT(parameters);
         known++) {
        if (!weft_word_among(name, known->names))
            continue;
        if (known->flag)
            *known->flag |= !is_off(value);
        else if (known->form)
            apply(known, value, source);
        else if (*value && known->read(value))
            return weft_fail(WEFT_ERR_INPUT, "%s: %s", source, weft_error_text());
        return WEFT_OK;
    }
    if (!fnmatch(refused, name, FNM_EXTMATCH) && !is_off(value) && strcmp(value, "none") != 0)
        return weft_fail(WEFT_ERR_INPUT,
                         "%s would change where ranks run, and Weft cannot obey it; leave it out",
                         source);
    return WEFT_OK;
}

// The first value that is suggested stands, and so the last one that was given is read first.
int weft_open_mpi_read_parameters(void) {
    for (size_t i = weft_placement.parameters.count; i-- > 0;) {
        const char *name = weft_placement.parameters.items[i].source,
                   *value = weft_placement.parameters.items[i].value;
        WEFT_TRY(read_parameter(name, value, weft_format("the MCA parameter %s", name)));
        bool is_login = weft_word_among(name, "plm_rsh_agent|orte_rsh_agent|plm_ssh_agent");
        if (is_login && !strchr(value, ':')) // which would come between alternatives
            setenv("WEFT_RSH", value, false);
    }
    return WEFT_OK;
}

int weft_open_mpi_read_variables(void) {
    for (char **setting = environ; *setting && !weft_launch.spawned; setting++) {
        const char *equals = strchr(*setting, '=');
        if (!equals || !weft_begins_with(*setting, "OMPI_MCA_|PRTE_MCA_"))
            continue;
        const char *variable = weft_format("%.*s", (int)(equals - *setting), *setting);
        WEFT_TRY(read_parameter(variable + strlen("OMPI_MCA_"), equals + 1, variable));
    }
    return WEFT_OK;
}
