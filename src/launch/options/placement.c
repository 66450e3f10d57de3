#include "launch/options/placement.h"

#include <strings.h>

#include "fabric/text.h"
#include "launch/map/machine.h"
#include "launch/options/options.h"

struct weft_placement weft_placement;

static weft_given *const given = weft_placement.given;

static const struct {
    const char *name, *spellings;
} kinds[WEFT_OBJECT_KINDS] = {
    [WEFT_PART_HOST] = {"host", "machine|board|node"},
    [WEFT_PART_SOCKET] = {"socket", "socket|package"},
    [WEFT_PART_NUMA] = {"NUMA node", "numa"},
    [WEFT_PART_L3] = {"L3 cache", "l3cache|l3|l3dcache|l3ucache"},
    [WEFT_PART_L2] = {"L2 cache", "l2cache|l2|l2dcache|l2ucache"},
    [WEFT_PART_L1] = {"L1 cache", "l1cache|l1|l1dcache|l1ucache"},
    [WEFT_PART_CORE] = {"core", "core"},
    [WEFT_PART_THREAD] = {"hardware thread", "hwthread|hwt"},
};

int weft_object_kind(const char *text) {
    for (int kind = 0; kind < WEFT_OBJECT_KINDS; kind++) {
        if (weft_find_choice(text, kinds[kind].spellings, ":") >= 0)
            return kind;
    }
    return -1;
}

const char *weft_object_name(int kind) {
    return kinds[kind].name;
}

int weft_placement_give(weft_directive directive, const char *value, const char *source) {
    const weft_given *earlier = &given[directive];
    bool differs = earlier->value && strcasecmp(earlier->value, value) != 0;
    if (differs && !weft_launch.spawned)
        return weft_fail(
            WEFT_ERR_INPUT,
            "%s asks for '%s' and %s for '%s'; give one, which holds for the whole job",
            earlier->source, earlier->value, source, value);
    given[directive] = (weft_given){value, source};
    return WEFT_OK;
}

void weft_placement_suggest(weft_directive directive, const char *value, const char *source) {
    if (!given[directive].value)
        given[directive] = (weft_given){value, source};
}

int weft_placement_blame(weft_directive directive) {
    return weft_fail(WEFT_ERR_INPUT, "%s: %s", given[directive].source, weft_error_text());
}

static void suggest_variable(weft_directive directive, const char *name) {
    weft_placement_suggest(directive, weft_launch_variable(name), name);
}

static int read_as_hydra(void) {
    const char *binding = given[WEFT_BIND_TO].value, *mapping = given[WEFT_MAP_BY].value;
    if (weft_hydra_read_binding(binding ?: "none", &weft_placement.binding))
        return weft_placement_blame(WEFT_BIND_TO);
    if (mapping && weft_hydra_read_mapping(mapping, &weft_placement.mapping))
        return weft_placement_blame(WEFT_MAP_BY);
    return WEFT_OK;
}

static bool has_two_dashes(weft_directive directive) {
    return given[directive].value && weft_begins_with(given[directive].source, "--");
}

// A count after a colon, a list, a device or `rr` is Hydra's; any other qualifier is Open MPI's.
static weft_syntax syntax_of_value(const char *value) {
    if (!value)
        return WEFT_OWN_SYNTAX;
    if (weft_find_choice(value, "rr|user|machine|pci", ":") >= 0 ||
        weft_begins_with(value, "gpu|ib|en|eth|hfi|hsn"))
        return WEFT_HYDRA_SYNTAX;
    if (weft_find_choice(value, "slot|node|board|ppr|seq|rankfile|pe-list|cpu-list", ":=") >= 0)
        return WEFT_OPEN_MPI_SYNTAX;
    const char *qualifier = strchr(value, ':');
    if (!qualifier)
        return WEFT_OWN_SYNTAX;
    bool is_count = qualifier[1] >= '0' && qualifier[1] <= '9';
    return is_count ? WEFT_HYDRA_SYNTAX : WEFT_OPEN_MPI_SYNTAX;
}

// WEFT_OWN_SYNTAX if the directives so far ask for no launcher's mapping or binding.
static weft_syntax syntax_of_directives(void) {
    bool open_mpis = weft_placement.signs & WEFT_SURELY_OPEN_MPI;
    for (int directive = WEFT_RANK_BY; directive < WEFT_DIRECTIVES; directive++)
        open_mpis |= given[directive].value != NULL;
    if (open_mpis)
        return WEFT_OPEN_MPI_SYNTAX;
    const char *binding = given[WEFT_BIND_TO].value, *mapping = given[WEFT_MAP_BY].value;
    if (!binding && !mapping)
        return WEFT_OWN_SYNTAX;
    weft_syntax by_value = syntax_of_value(mapping) ?: syntax_of_value(binding);
    if (by_value)
        return by_value;

    // Hydra's -map-by does nothing without -bind-to, so nobody who writes it alone means Hydra's.
    if (!binding && !weft_launch_variable("HYDRA_BINDING"))
        return WEFT_OPEN_MPI_SYNTAX;
    bool hints_at_hydra = weft_placement.signs & WEFT_HINT_OF_HYDRA ||
                          (weft_placement.signs & WEFT_HYDRAS_HOSTS && !mapping);
    bool hints_at_open_mpi = weft_placement.signs & WEFT_HINT_OF_OPEN_MPI;
    if (hints_at_hydra != hints_at_open_mpi)
        return hints_at_hydra ? WEFT_HYDRA_SYNTAX : WEFT_OPEN_MPI_SYNTAX;
    bool two_dashes = has_two_dashes(WEFT_BIND_TO) || has_two_dashes(WEFT_MAP_BY);
    return two_dashes ? WEFT_OPEN_MPI_SYNTAX : WEFT_HYDRA_SYNTAX;
}

// Where the command line is silent, the environment may speak for one launcher.
static int syntax_of_variables(weft_syntax *syntax) {
    WEFT_TRY(weft_open_mpi_read_variables());
    const char *sources[] = {
        [WEFT_HYDRA_SYNTAX] = weft_launch_variable("HYDRA_BINDING") ? "HYDRA_BINDING" : NULL,
        [WEFT_INTEL_SYNTAX] = weft_intel_variable(),
        [WEFT_OPEN_MPI_SYNTAX] = syntax_of_directives() ? "those for Open MPI" : NULL};
    for (weft_syntax other = WEFT_HYDRA_SYNTAX; other < WEFT_COUNT(sources); other++) {
        if (sources[other] && *syntax)
            return weft_fail(WEFT_ERR_INPUT,
                             "the variables of two launchers say how to place ranks, %s and %s; "
                             "unset one, or give -bind-to",
                             sources[*syntax], sources[other]);
        if (sources[other])
            *syntax = other;
    }
    return WEFT_OK;
}

static int read_ranks_per_host(void) {
    suggest_variable(WEFT_RANKS_PER_HOST, "I_MPI_PERHOST");
    const weft_given *count = &given[WEFT_RANKS_PER_HOST];
    if (!count->value)
        return WEFT_OK;
    return weft_read_count(count->source, count->value, 1, &weft_placement.ranks_per_host);
}

static int read_dealing(void) {
    const char *order = given[WEFT_HOST_ORDER].value, *map = given[WEFT_RANK_MAP].value;
    if ((order || map) && weft_placement.syntax == WEFT_OPEN_MPI_SYNTAX)
        return weft_fail(WEFT_ERR_INPUT, "Hydra's %s cannot go with Open MPI's mapping",
                         given[order ? WEFT_HOST_ORDER : WEFT_RANK_MAP].source);
    if (order && !weft_word_among(order, "ascending|descending"))
        return weft_fail(WEFT_ERR_INPUT, "-order-nodes: '%s' is not ascending or descending",
                         order);
    if (order)
        weft_placement.host_order = weft_word_among(order, "ascending") ? 1 : -1;
    if (map && weft_hydra_read_rank_map(map, &weft_placement.rank_map))
        return weft_placement_blame(WEFT_RANK_MAP);
    weft_placement.no_local = given[WEFT_NO_LOCAL].value;
    return read_ranks_per_host();
}

int weft_placement_settle(void) {
    WEFT_TRY(weft_open_mpi_read_parameters());
    weft_syntax syntax = syntax_of_directives();
    if (syntax == WEFT_OWN_SYNTAX)
        WEFT_TRY(syntax_of_variables(&syntax));
    else if (syntax == WEFT_OPEN_MPI_SYNTAX)
        WEFT_TRY(weft_open_mpi_read_variables());
    weft_placement.syntax = syntax;
    WEFT_TRY(read_dealing());

    switch (syntax) {
    case WEFT_HYDRA_SYNTAX:
        suggest_variable(WEFT_BIND_TO, "HYDRA_BINDING");
        suggest_variable(WEFT_MAP_BY, "HYDRA_MAPPING");
        return read_as_hydra();
    case WEFT_INTEL_SYNTAX:
        return weft_intel_read();
    case WEFT_OPEN_MPI_SYNTAX:
        return weft_open_mpi_read(&weft_placement.open_mpi);
    default:
        return WEFT_OK;
    }
}
