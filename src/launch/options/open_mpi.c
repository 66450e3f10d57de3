// The values of Open MPI's --map-by, --rank-by and --bind-to, in both version 4 and version 5.
#include <strings.h>

#include "base/processor_list.h"
#include "fabric/text.h"
#include "launch/map/machine.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

static const weft_given *const given = weft_placement.given;

#define OBJECTS "hwthread, core, l1cache, l2cache, l3cache, numa, socket or package"

// Open MPI takes the start of a word for the whole.
static bool abbreviates(const char *text, const char *word) {
    enum { SHORTEST = 4 };
    size_t length = strlen(text);
    return length >= WEFT_MIN(strlen(word), SHORTEST) && !strncasecmp(text, word, length);
}

// What follows KEY= in the text, or NULL.
static const char *value_of(const char *text, const char *key) {
    size_t length = strlen(key);
    return !strncasecmp(text, key, length) && text[length] == '=' ? text + length + 1 : NULL;
}

static int read_kind(const char *word, const char *other_choices, weft_open_mpi_rules *rules,
                     int *kind) {
    *kind = weft_object_kind(word);
    if (*kind < 0)
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not %s" OBJECTS, word, other_choices);
    rules->version_5 |= weft_word_among(word, "package");
    return WEFT_OK;
}

static int read_cpu_list(const char *list, weft_open_mpi_rules *rules) {
    rules->mapper = WEFT_MAP_CPU_LIST;
    if (!weft_processors_read_in_order(list, &rules->cpus))
        return weft_fail(WEFT_ERR_INPUT, "'%.80s' is not a list of CPUs like 0,4-7", list);
    return WEFT_OK;
}

static int read_map_modifier(const char *word, weft_open_mpi_rules *rules) {
    if (value_of(word, "pe"))
        return weft_read_count("PE", value_of(word, "pe"), 1, &rules->cpus_per_rank);
    bool unneeded;
    const struct {
        const char *name;
        bool *flag;
        bool is_new;
    } modifiers[] = {
        {"span", &rules->span, false},
        {"oversubscribe", &rules->oversubscribe, false},
        {"nooversubscribe", &rules->no_oversubscribe, false},
        {"nolocal", &weft_placement.no_local, true},
        {"hwtcpus", &rules->threads_as_cpus, true},
        {"corecpus", &unneeded, true},
        {"ordered", &rules->ordered, true},
        {"noinherit", &unneeded, true},
    };
    for (size_t i = 0; i < WEFT_COUNT(modifiers); i++) {
        if (abbreviates(word, modifiers[i].name)) {
            *modifiers[i].flag = true;
            rules->version_5 |= modifiers[i].is_new;
            return WEFT_OK;
        }
    }
    return weft_fail(WEFT_ERR_INPUT,
                     "'%s' is not PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, NOLOCAL, HWTCPUS, "
                     "CORECPUS, PE-LIST=LIST, ORDERED or FILE=PATH",
                     word);
}

// What lies between two colons. Version 4 has commas between modifiers.
static int read_map_modifiers(char *field, weft_open_mpi_rules *rules) {
    if (value_of(field, "file")) {
        rules->version_5 = true;
        rules->file = value_of(field, "file");
        return WEFT_OK;
    }
    if (value_of(field, "pe-list")) {
        rules->version_5 = true;
        if (rules->mapper > WEFT_MAP_SLOT)
            return weft_fail(WEFT_ERR_INPUT, "PE-LIST is a mapping of its own: --map-by %s", field);
        return read_cpu_list(value_of(field, "pe-list"), rules);
    }
    while (field)
        WEFT_TRY(read_map_modifier(strsep(&field, ","), rules));
    return WEFT_OK;
}

static int read_pattern(char **rest, weft_open_mpi_rules *rules) {
    const char *count = strsep(rest, ":"), *object = strsep(rest, ":");
    if (!object)
        return weft_fail(WEFT_ERR_INPUT, "write ppr:COUNT:OBJECT, such as ppr:2:socket");
    rules->mapper = WEFT_MAP_PATTERN;
    WEFT_TRY(weft_read_count("ppr", count, 1, &rules->per_object));
    return read_kind(object, "node, ", rules, &rules->map_kind);
}

static int read_mapping(const char *text, weft_open_mpi_rules *rules) {
    char *rest = weft_copy_text(text);
    char *word = strsep(&rest, ":");
    if (weft_word_among(word, "slot")) {
        rules->mapper = WEFT_MAP_SLOT;
    } else if (weft_word_among(word, "node")) {
        rules->mapper = WEFT_MAP_NODE;
    } else if (weft_word_among(word, "seq")) {
        rules->mapper = WEFT_MAP_SEQUENCE;
    } else if (weft_word_among(word, "rankfile")) {
        rules->mapper = WEFT_MAP_RANK_FILE;
    } else if (weft_word_among(word, "ppr")) {
        WEFT_TRY(read_pattern(&rest, rules));
    } else if (weft_word_among(word, "dist")) {
        return weft_fail(WEFT_ERR_INPUT, "Weft cannot map by distance from a device; use numa");
    } else if (strchr(word, '=')) {
        WEFT_TRY(read_map_modifiers(word, rules));
    } else if (*word || !rest) {
        rules->mapper = WEFT_MAP_OBJECT;
        WEFT_TRY(read_kind(word, "slot, node, ppr:N:OBJECT, seq, rankfile, pe-list=LIST, ", rules,
                           &rules->map_kind));
    }
    while (rest)
        WEFT_TRY(read_map_modifiers(strsep(&rest, ":"), rules));
    return WEFT_OK;
}

static int read_ranking(const char *text, weft_open_mpi_rules *rules) {
    static const int rankers[] = {WEFT_RANK_SLOT, WEFT_RANK_NODE, WEFT_RANK_FILL, WEFT_RANK_SPAN};
    WEFT_SCOPED char *word = weft_copy_text(text);
    char *modifier = word;
    strsep(&modifier, ":");
    if (modifier && !weft_word_among(modifier, "fill|span"))
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not FILL or SPAN", modifier);
    int choice = weft_find_choice(word, "slot|node|fill|span", "");
    if (choice >= 0) {
        rules->ranker = rankers[choice];
        rules->version_5 |= weft_word_among(word, "fill|span");
        return WEFT_OK;
    }
    rules->ranker = WEFT_RANK_OBJECT;
    if (modifier)
        rules->ranker = weft_word_among(modifier, "fill") ? WEFT_RANK_FILL : WEFT_RANK_SPAN;
    return read_kind(word, "slot, node, fill, span, ", rules, &rules->rank_kind);
}

static int read_binding(const char *text, weft_open_mpi_rules *rules) {
    WEFT_SCOPED char *word = weft_copy_text(text);
    char *rest = word;
    strsep(&rest, ":");
    if (weft_word_among(word, "none")) {
        rules->binder = WEFT_BIND_NONE;
    } else if (weft_word_among(word, "cpu-list|cpulist")) {
        if (!given[WEFT_CPU_LIST].value)
            return weft_fail(WEFT_ERR_INPUT, "cpu-list needs --cpu-list");
    } else if (*word || !rest) {
        rules->binder = WEFT_BIND_OBJECT;
        WEFT_TRY(read_kind(word, "none, ", rules, &rules->bind_kind));
    }
    while (rest) {
        const char *modifier = strsep(&rest, ":,");
        if (abbreviates(modifier, "overload-allowed"))
            rules->overload = true;
        else if (abbreviates(modifier, "if-supported"))
            rules->if_supported = true;
        else if (abbreviates(modifier, "ordered"))
            rules->ordered = true;
        else if (abbreviates(modifier, "report"))
            weft_launch.show_bindings = true;
        else if (!abbreviates(modifier, "no-overload"))
            return weft_fail(WEFT_ERR_INPUT,
                             "'%s' is not OVERLOAD-ALLOWED, IF-SUPPORTED or ORDERED", modifier);
    }
    return WEFT_OK;
}

static int read_cpus_per_rank(const char *text, weft_open_mpi_rules *rules) {
    int count;
    WEFT_TRY(weft_read_count("the count", text, 1, &count));
    if (rules->cpus_per_rank && rules->cpus_per_rank != count)
        return weft_fail(WEFT_ERR_INPUT, "the mapping has PE=%d", rules->cpus_per_rank);
    rules->cpus_per_rank = count;
    return WEFT_OK;
}

// These options are mappings too. A mapping that only a variable asks for gives way to them.
static int take_over_mapping(const weft_open_mpi_rules *rules) {
    const weft_given *mapping = &given[WEFT_MAP_BY];
    if (rules->mapper > WEFT_MAP_SLOT && mapping->value && *mapping->source == '-')
        return weft_fail(WEFT_ERR_INPUT,
                         "this is a mapping, and so is %s; give one (as in "
                         "--map-by ppr:2:socket:PE=4)",
                         mapping->source);
    return WEFT_OK;
}

static int read_list_option(const char *text, weft_open_mpi_rules *rules) {
    WEFT_TRY(take_over_mapping(rules));
    return read_cpu_list(text, rules);
}

static int read_rank_file_option(const char *path, weft_open_mpi_rules *rules) {
    if (rules->mapper != WEFT_MAP_RANK_FILE)
        WEFT_TRY(take_over_mapping(rules));
    rules->mapper = WEFT_MAP_RANK_FILE;
    rules->file = path;
    return WEFT_OK;
}

// Beside a mapping by objects, which Open MPI would obey alone, it stands for each host's slots.
static int read_ranks_per_host(const char *text, weft_open_mpi_rules *rules) {
    (void)text;
    if (rules->mapper == WEFT_MAP_DEFAULT) {
        rules->mapper = WEFT_MAP_PATTERN;
        rules->map_kind = WEFT_PART_HOST;
        rules->per_object = weft_placement.ranks_per_host;
        weft_placement.ranks_per_host = 0;
    } else if (rules->mapper >= WEFT_MAP_PATTERN && rules->mapper != WEFT_MAP_CPU_LIST) {
        return take_over_mapping(rules);
    }
    return WEFT_OK;
}

static bool is_only_binding(void) {
    for (int directive = 0; directive < WEFT_DIRECTIVES; directive++) {
        bool is_common = directive == WEFT_BIND_TO || directive == WEFT_OVERSUBSCRIBE ||
                         directive == WEFT_RANKS_PER_HOST;
        if (given[directive].value && !is_common)
            return false;
    }
    return true;
}

static int check_rules(weft_open_mpi_rules *rules) {
    bool reads_file = rules->mapper == WEFT_MAP_RANK_FILE || rules->mapper == WEFT_MAP_SEQUENCE;
    bool names_cpus = rules->mapper == WEFT_MAP_RANK_FILE || rules->mapper == WEFT_MAP_CPU_LIST;
    bool binds_to_cpus = rules->bind_kind == WEFT_PART_CORE || rules->bind_kind == WEFT_PART_THREAD;
    const char *fault = NULL;
    if (rules->oversubscribe && rules->no_oversubscribe)
        fault = "oversubscription is both allowed and forbidden";
    else if (rules->file && !reads_file)
        fault = "FILE= goes with --map-by rankfile or seq";
    else if (rules->mapper == WEFT_MAP_RANK_FILE && !rules->file)
        fault = "--map-by rankfile needs a file, as in rankfile:FILE=PATH";
    else if (rules->ordered && rules->mapper != WEFT_MAP_CPU_LIST)
        fault = "ORDERED goes with a list of CPUs";
    else if (rules->cpus_per_rank && names_cpus)
        fault = "PE cannot go with a rank file or a list of CPUs, which name the CPUs themselves";
    else if (rules->cpus_per_rank && rules->binder == WEFT_BIND_OBJECT && !binds_to_cpus)
        fault = "PE binds ranks to cores or hardware threads, and --bind-to names something else";
    else if (rules->ranker && reads_file)
        fault = "--rank-by cannot go with a file that numbers the ranks itself";
    return fault ? weft_fail(WEFT_ERR_INPUT, "%s", fault) : WEFT_OK;
}

int weft_open_mpi_read(weft_open_mpi_rules *rules) {
    static const struct {
        weft_directive directive;
        int (*read)(const char *text, weft_open_mpi_rules *rules);
    } readers[] = {
        {WEFT_MAP_BY, read_mapping},
        {WEFT_RANK_BY, read_ranking},
        {WEFT_BIND_TO, read_binding},
        {WEFT_CPUS_PER_RANK, read_cpus_per_rank},
        {WEFT_CPU_LIST, read_list_option},
        {WEFT_RANK_FILE, read_rank_file_option},
        {WEFT_RANKS_PER_HOST, read_ranks_per_host},
    };
    *rules = (weft_open_mpi_rules){.rank_kind = -1,
                                   .threads_as_cpus = given[WEFT_THREADS_AS_CPUS].value,
                                   .no_oversubscribe = given[WEFT_NO_OVERSUBSCRIBE].value,
                                   .physical = given[WEFT_PHYSICAL_NUMBERS].value,
                                   .version_5 = weft_placement.signs & WEFT_SURELY_VERSION_5};
    for (size_t i = 0; i < WEFT_COUNT(readers); i++) {
        const weft_given *directive = &given[readers[i].directive];
        if (!directive->value)
            continue;
        if (readers[i].read(directive->value, rules))
            return weft_placement_blame(readers[i].directive);
        rules->version_5 |= weft_begins_with(directive->source, "PRTE_MCA_");
    }
    rules->oversubscribe |= given[WEFT_OVERSUBSCRIBE].value && !rules->no_oversubscribe;

    // A bare --bind-to is Weft's own option too, which lets ranks share an object.
    rules->overload |= is_only_binding();
    WEFT_TRY(check_rules(rules));
    return rules->mapper == WEFT_MAP_RANK_FILE ? weft_rank_file_read(rules->file, rules) : WEFT_OK;
}
