#include "mpi/process/spawn_hints.h"

#include <fnmatch.h>
#include <string.h>

#include "base/base.h"

// Hints whose value is that of an option.
static const struct {
    const char *key, *option;
} plain_hints[] = {
    {"host", "hosts"},
    {"hosts", "hosts"},
    {"add-host", "hosts"},
    {"hostfile", "hostfile"},
    {"machinefile", "hostfile"},
    {"add-hostfile", "hostfile"},
    {"npernode", "ppn"},
    {"wdir", "wdir"},
    {"path", "path"},
    {"mpi_initial_errhandler", "initial-errhandler"},
};

// Hints that hold a NAME=VALUE on each line.
static const char *const variable_hints[] = {"env", "PMIX_ENVAR", "ompi_param"};

static bool matches(const char *pattern, const char *value) {
    return value && !fnmatch(pattern, value, FNM_EXTMATCH | FNM_CASEFOLD);
}

static void add_variables(weft_words *options, const char *lines) {
    WEFT_SCOPED char *copy = weft_copy_text(lines);
    char *rest = copy;
    while (rest) {
        const char *line = strsep(&rest, "\n");
        if (matches("[!=]*=*", line))
            weft_words_add(options, weft_format("-env=%s", line));
    }
}

// Open MPI's other ways of saying how many ranks go to each host.
static void add_ranks_per_host(weft_words *options, const weft_info *info) {
    const char *pattern = weft_info_get(info, "ppr"), *mapping = weft_info_get(info, "map_by");
    if (matches("ppr:*", mapping))
        pattern = mapping + strlen("ppr:");
    if (matches("+([0-9]):node?(:*)", pattern))
        weft_words_add(options, weft_format("-ppn=%.*s", (int)strcspn(pattern, ":"), pattern));
    else if (matches("node?(:*)", mapping) || weft_info_flag(info, "pernode", false))
        weft_words_add(options, weft_copy_text("-ppn=1"));
}

// Open MPI's qualifiers, after a colon, allow what Weft allows anyway.
static void add_binding(weft_words *options, const char *place) {
    if (matches("package?(:*)", place))
        place = "socket";
    if (matches("@(none|hwthread|core|l2cache|l3cache|numa|socket)?(:*)", place))
        weft_words_add(options, weft_format("-bind-to=%.*s", (int)strcspn(place, ":"), place));
}

void weft_add_spawn_options(weft_words *options, const weft_info *info) {
    // Open MPI's `add-` keys only make hosts available, so a choice among those comes first.
    bool chosen = weft_info_get(info, "host") || weft_info_get(info, "hostfile");
    for (size_t i = 0; i < WEFT_COUNT(plain_hints); i++) {
        const char *value = weft_info_get(info, plain_hints[i].key);
        if (value && !(chosen && matches("add-*", plain_hints[i].key)))
            weft_words_add(options, weft_format("-%s=%s", plain_hints[i].option, value));
    }
    for (size_t i = 0; i < WEFT_COUNT(variable_hints); i++)
        add_variables(options, weft_info_get(info, variable_hints[i]) ?: "");
    add_ranks_per_host(options, info);
    add_binding(options, weft_info_get(info, "bind_to"));
}
