#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/words.h"
#include "launch/mpiexec/launch.h"

struct weft_launch weft_launch;

static weft_program program; // the one being read
static char **next;          // the words that are left

typedef struct {
    const char *names; // with spaces between
    const char *value; // NULL for a flag; a space in it calls for a second word
    const char *help;  // NULL to leave it out of the help

    // Where the value goes. An option with none of these is ignored.
    bool *flag;
    const char **text;
    int *count; // from 1 up
    int (*hosts)(weft_hosts *hosts, const char *value);
    int (*read)(const char *flag, const char *value);
    weft_words *settings;
    const char *variable; // the one that it sets there, unless the user names it
} option;

static int read_programs(char **words, const char *separator);

static int read_input_rank(const char *flag, const char *value) {
    weft_launch.input_rank = -1;
    return strcmp(value, "none") ? weft_read_count(flag, value, 0, &weft_launch.input_rank) : 0;
}

static int read_timeout(const char *flag, const char *value) {
    return weft_read_count(flag, value, 0, &weft_launch.timeout);
}

static int read_file_line(weft_words line, void *unused) {
    (void)unused;
    return read_programs(line.items, ":");
}

static int read_file(const char *flag, const char *path) {
    static bool in_file;
    if (in_file)
        return weft_fail(WEFT_ERR_INPUT, "%s cannot be used inside such a file", flag);
    weft_program outer = program;
    char **rest = next;
    in_file = true;
    WEFT_TRY(weft_read_word_lines(path, read_file_line, NULL));
    in_file = false;
    program = outer;
    next = rest;
    return WEFT_OK;
}

static const option options[] = {
    {"n np c", "N", "start N ranks of this program", .count = &program.ranks},
    {"soft", "A:B,C", "start as many as the largest of these counts that -n allows",
     .text = &program.soft},
    {"hosts host H hostlist", "A,B:4", "deal ranks to these hosts in turn; B takes four",
     .hosts = weft_hosts_add_list},
    {"hostfile f machinefile", "FILE", "the same, with a host on each line",
     .hosts = weft_hosts_add_file},
    {"ppn N npernode perhost", "N", "every host takes N at a time",
     .count = &weft_launch.ranks_per_host},
    {"env", "NAME VALUE", "set a variable for this program", .settings = &program.settings},
    {"genv", "NAME VALUE", "set a variable for every program", .settings = &weft_launch.settings},
    {"x", "NAME[=VALUE]", "set or pass on a variable for every program",
     .settings = &weft_launch.settings},
    {"envlist", "A,B", "pass on only these variables (-envnone: none)", .text = &program.kept},
    {"envnone", .text = &program.kept},
    {"genvlist", "A,B", "the same for every program (-genvnone: none)", .text = &weft_launch.kept},
    {"genvnone", .text = &weft_launch.kept},
    {"wdir wd", "FOLDER", "run this program there", .text = &program.folder},
    {"path", "A:B", "look for this program in these folders first", .text = &program.path},
    {"bind-to", "WHAT", "none, hwthread, core, l2cache, l3cache, numa or socket",
     .text = &weft_launch.binding},
    {"report-bindings", NULL, "print the processors of each rank",
     .flag = &weft_launch.report_binding},
    {"l prepend-rank tag-output", NULL, "begin each line of output with its rank",
     .flag = &weft_launch.label},
    {"stdin", "RANK", "give standard input to this rank, or to none (default 0)",
     .read = read_input_rank},
    {"timeout", "SECONDS", "end the job after this long", .read = read_timeout},
    {"usize", "N", "the value of MPI_UNIVERSE_SIZE", .count = &weft_launch.universe},
    {"iface", "NAME", "the network interface to use", .settings = &weft_launch.settings,
     .variable = "WEFT_INTERFACE"},
    {"initial-errhandler", "NAME", "such as mpi_errors_return", .settings = &program.settings,
     .variable = "WEFT_INITIAL_ERRHANDLER"},
    {"configfile app", "FILE", "read programs and their options, one a line", .read = read_file},
    {"help h", .flag = &weft_launch.help},
    {"version V info", .flag = &weft_launch.version},
    // These ask for what Weft does anyway, or tune the parts of another MPI.
    {.names = "envall genvall oversubscribe allow-run-as-root use-hwthread-cpus q quiet"},
    {"map-by rank-by arch launcher bootstrap prefix", .value = "VALUE"},
    {"mca gmca prtemca pmixmca", .value = "NAME VALUE"},
};

void weft_launch_help(void) {
    puts("usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n\n"
         "Start an MPI job on Weft, from programs built for Weft or for MPICH\n");
    for (const option *known = options; known < options + WEFT_COUNT(options); known++) {
        if (!known->help)
            continue;
        int used = printf("  -%.*s %s", (int)strcspn(known->names, " "), known->names,
                          known->value ? known->value : "");
        printf("%*s%s\n", 22 - used, "", known->help);
    }
    puts("\nOptions take one dash or two, and the usual ones of MPICH and Open MPI are accepted "
         "too.\n"
         "Without -n, a lone program gets a rank for each processor. The programs between `:`\n"
         "share one world:\n\n"
         "  mpiexec -n 1 ./ocean : -n 7 -env LEVELS 40 ./air\n\n"
         "The exit status is that of the first rank to fail. If a job does not start, try\n"
         "`weft doctor`.");
}

int weft_read_count(const char *what, const char *text, int least, int *count) {
    long number;
    WEFT_TRY(weft_parse_integer(what, text, least, WEFT_MOST_RANKS, &number));
    *count = (int)number;
    return WEFT_OK;
}

bool weft_is_listed(const char *setting, const char *list, const char *separators) {
    size_t length = strcspn(setting, "=");
    for (const char *name = list; *name; name += strspn(name, separators)) {
        if (strcspn(name, separators) == length && !memcmp(name, setting, length))
            return true;
        name += strcspn(name, separators);
    }
    return false;
}

static int add_setting(weft_words *settings, const char *name, const char *value) {
    if (!*name || *name == '=')
        return weft_fail(WEFT_ERR_INPUT, "a variable needs a name");
    if (strchr(name, '='))
        weft_words_add(settings, name);
    else if (value)
        weft_words_add(settings, weft_format("%s=%s", name, value));
    return WEFT_OK;
}

// One of the standard's triplets, FIRST[:LAST[:STEP]].
typedef struct {
    long first, last, step;
} triplet;

// These two advance the cursor, and return false if what is there is malformed.
static bool read_triplet_number(const char **cursor, long *number) {
    char *rest;
    *number = strtol(*cursor, &rest, 10);
    bool found = rest != *cursor;
    *cursor = rest;
    return found && labs(*number / 2) <= WEFT_MOST_RANKS;
}

static bool read_triplet(const char **cursor, triplet *range) {
    if (!read_triplet_number(cursor, &range->first))
        return false;
    range->last = range->first;
    range->step = 1;
    if (**cursor != ':')
        return true;
    *cursor += 1;
    if (!read_triplet_number(cursor, &range->last))
        return false;
    if (**cursor != ':')
        return true;
    *cursor += 1;
    return read_triplet_number(cursor, &range->step) && range->step != 0;
}

// The largest count, at most `most`, in a list of triplets.
static int read_soft(const char *list, int most, int *count) {
    *count = 0;
    for (const char *cursor = list; *cursor;) {
        triplet range;
        if (!read_triplet(&cursor, &range))
            return weft_fail(WEFT_ERR_INPUT, "-soft: '%s' is not a list like 1:8:2,16", list);
        for (long size = range.first; (range.last - size) * range.step >= 0; size += range.step) {
            if (size <= most && size > *count)
                *count = (int)size;
        }
        if (*cursor == ',')
            cursor++;
    }
    return *count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "-soft: no count in '%s' fits", list);
}

// `value` is what followed an `=`, or NULL.
static int apply(const option *known, const char *flag, const char *value) {
    if (!value && known->value && *next)
        value = *next++;
    bool has_two_words = known->value && strchr(known->value, ' ');
    bool given_as_one = known->settings && value && strchr(value, '='); // NAME=VALUE
    bool needs_second = has_two_words && !given_as_one;
    if ((known->value && !value) || (needs_second && !*next))
        return weft_fail(WEFT_ERR_INPUT, "%s needs %s", flag, known->value);
    if (!value)
        value = "";
    const char *second = needs_second ? *next++ : getenv(value);

    if (known->flag)
        *known->flag = true;
    if (known->text)
        *known->text = value;
    if (known->count)
        return weft_read_count(flag, value, 1, known->count);
    if (known->hosts)
        return known->hosts(&program.hosts, value);
    if (known->variable)
        return add_setting(known->settings, known->variable, value);
    if (known->settings)
        return add_setting(known->settings, value, second);
    return known->read ? known->read(flag, value) : WEFT_OK;
}

static int read_option(void) {
    const char *flag = *next++;
    const char *name = flag + strspn(flag, "-");
    const char *equals = strchr(name, '=');
    for (const option *known = options; known < options + WEFT_COUNT(options); known++) {
        if (!weft_is_listed(name, known->names, " "))
            continue;
        if (equals && !known->value)
            return weft_fail(WEFT_ERR_INPUT, "-%.*s takes no value", (int)(equals - name), name);
        return apply(known, flag, equals ? equals + 1 : NULL);
    }
    if (name[0] == 'n' && name[1] >= '0' && name[1] <= '9') // -n4, as srun allows
        return weft_read_count("-n", name + 1, 1, &program.ranks);
    return weft_fail(WEFT_ERR_INPUT, "there is no option '%s'; -help lists them", flag);
}

static int read_program(const char *separator) {
    int before = weft_launch.program_count;
    program = (weft_program){0};
    while (*next && **next == '-' && strcmp(*next, separator) && strcmp(*next, "--"))
        WEFT_TRY(read_option());
    if (*next && !strcmp(*next, "--"))
        next++;
    while (*next && strcmp(*next, separator))
        weft_words_add(&program.command, *next++);

    bool from_file = weft_launch.program_count > before;
    if (from_file && program.hosts.count)
        weft_launch.programs[before].hosts = program.hosts;
    bool may_be_absent = from_file || weft_launch.help || weft_launch.version;
    if (!program.command.count && may_be_absent)
        return WEFT_OK;
    if (!program.command.count)
        return weft_fail(WEFT_ERR_INPUT, "no program to run; try mpiexec -n 2 ./program");
    if (program.soft)
        WEFT_TRY(read_soft(program.soft, program.ranks ?: WEFT_MOST_RANKS, &program.ranks));
    weft_launch.programs =
        weft_resize(weft_launch.programs, weft_launch.program_count + 1, sizeof program);
    weft_launch.programs[weft_launch.program_count++] = program;
    return WEFT_OK;
}

static int read_programs(char **words, const char *separator) {
    next = words;
    do
        WEFT_TRY(read_program(separator));
    while (*next++);
    return WEFT_OK;
}

int weft_launch_read(char **words, const char *separator) {
    WEFT_TRY(read_timeout("MPIEXEC_TIMEOUT", weft_setting("MPIEXEC_TIMEOUT", "0")));
    const char *universe = weft_setting("MPIEXEC_UNIVERSE_SIZE", NULL);
    if (universe)
        WEFT_TRY(weft_read_count("MPIEXEC_UNIVERSE_SIZE", universe, 1, &weft_launch.universe));
    return read_programs(words, separator);
}
