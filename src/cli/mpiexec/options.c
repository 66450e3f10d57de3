#include "cli/mpiexec/options.h"

#include "base/setting.h"

typedef enum {
    RANKS,
    SOFT,
    HOSTS,
    HOST_FILE,
    RANKS_PER_HOST,
    SET,
    SET_FOR_ALL,
    EXPORT,
    KEEP,
    KEEP_FOR_ALL,
    FOLDER,
    PATH,
    BIND,
    REPORT_BINDING,
    LABEL,
    INPUT,
    TIMEOUT,
    UNIVERSE,
    INTERFACE,
    ERROR_HANDLER,
    PROGRAM_FILE,
    HELP,
    VERSION,
    IGNORE,
    IGNORE_PAIR,
} action;

typedef struct {
    action action;
    const char *names; // with a space after each
    const char *value; // NULL for a flag
    const char *help;  // NULL to leave it out of the help
} option;

static const option options[] = {
    {RANKS, "n np c ", "N", "start N ranks of this program"},
    {SOFT, "soft ", "A:B,C", "start as many as the largest of these counts that -n allows"},
    {HOSTS, "hosts host H hostlist ", "A,B:4", "deal ranks to these hosts in turn; B takes four"},
    {HOST_FILE, "hostfile f machinefile ", "FILE", "the same, with a host on each line"},
    {RANKS_PER_HOST, "ppn N npernode perhost ", "N", "every host takes N at a time"},
    {SET, "env ", "NAME VALUE", "set a variable for this program"},
    {SET_FOR_ALL, "genv ", "NAME VALUE", "set a variable for every program"},
    {EXPORT, "x ", "NAME[=VALUE]", "set or pass on a variable for every program"},
    {KEEP, "envlist ", "A,B", "pass on only these variables (-envnone: none)"},
    {KEEP, "envnone ", NULL, NULL},
    {KEEP_FOR_ALL, "genvlist ", "A,B", "the same for every program (-genvnone: none)"},
    {KEEP_FOR_ALL, "genvnone ", NULL, NULL},
    {FOLDER, "wdir wd ", "FOLDER", "run this program there"},
    {PATH, "path ", "A:B", "look for this program in these folders first"},
    {BIND, "bind-to ", "WHAT", "none, hwthread, core, l2cache, l3cache, numa or socket"},
    {REPORT_BINDING, "report-bindings ", NULL, "print the processors of each rank"},
    {LABEL, "l prepend-rank tag-output ", NULL, "begin each line of output with its rank"},
    {INPUT, "stdin ", "RANK", "give standard input to this rank, or to none (default 0)"},
    {TIMEOUT, "timeout ", "SECONDS", "end the job after this long"},
    {UNIVERSE, "usize ", "N", "the value of MPI_UNIVERSE_SIZE"},
    {INTERFACE, "iface ", "NAME", "the network interface to use"},
    {ERROR_HANDLER, "initial-errhandler ", "NAME", "such as mpi_errors_return"},
    {PROGRAM_FILE, "configfile app ", "FILE", "read programs and their options, one a line"},
    {HELP, "help h ", NULL, NULL},
    {VERSION, "version V info ", NULL, NULL},
    // These ask for what Weft does anyway, or tune the parts of another MPI.
    {IGNORE, "envall genvall oversubscribe allow-run-as-root use-hwthread-cpus q quiet ", NULL,
     NULL},
    {IGNORE, "map-by rank-by arch launcher bootstrap prefix ", "VALUE", NULL},
    {IGNORE_PAIR, "mca gmca prtemca pmixmca ", "NAME VALUE", NULL},
};

typedef struct {
    weft_launch *launch;
    char **next;
    const char *separator, *soft;
    bool in_file;
} reader;

static int read_programs(reader *input);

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

int weft_launch_size(const weft_launch *launch) {
    int64_t size = 0;
    for (int i = 0; i < launch->program_count; i++)
        size += launch->programs[i].ranks;
    return (int)WEFT_MIN(size, INT32_MAX);
}

int weft_read_count(const char *what, const char *text, int least, int *count) {
    long number;
    WEFT_TRY(weft_parse_integer(what, text, least, WEFT_MOST_RANKS, &number));
    *count = (int)number;
    return WEFT_OK;
}

static const option *find_option(const char *name, size_t length) {
    for (const option *known = options; known < options + WEFT_COUNT(options); known++) {
        for (const char *alias = known->names; *alias; alias = strchr(alias, ' ') + 1) {
            if (strcspn(alias, " ") == length && !memcmp(alias, name, length))
                return known;
        }
    }
    return NULL;
}

static int take_word(reader *input, const char *flag, const option *known, const char **word) {
    if (!*input->next)
        return weft_fail(WEFT_ERR_INPUT, "%s needs %s", flag, known->value);
    *word = *input->next++;
    return WEFT_OK;
}

static int add_setting(weft_environment *environment, const char *name, const char *value) {
    if (!*name || *name == '=')
        return weft_fail(WEFT_ERR_INPUT, "a variable needs a name");
    if (strchr(name, '='))
        weft_words_add(&environment->settings, name);
    else if (value)
        weft_words_add(&environment->settings, weft_format("%s=%s", name, value));
    return WEFT_OK;
}

// The largest count, at most `most`, in a list of the standard's triplets FIRST[:LAST[:STEP]].
static int read_soft(const char *list, int most, int *count) {
    *count = 0;
    for (const char *cursor = list; *cursor; cursor += *cursor == ',') {
        long part[3] = {0, 0, 1};
        int parts = 0;
        do {
            char *rest;
            part[parts] = strtol(cursor + (parts > 0), &rest, 10);
            if (rest == cursor + (parts > 0) || labs(part[parts] / 2) > WEFT_MOST_RANKS || !part[2])
                return weft_fail(WEFT_ERR_INPUT, "-soft: '%s' is not a list like 1:8:2,16", list);
            cursor = rest;
        } while (++parts < 3 && *cursor == ':');
        long last = parts > 1 ? part[1] : part[0];
        for (long size = part[0]; (last - size) * part[2] >= 0; size += part[2]) {
            if (size <= most && size > *count)
                *count = (int)size;
        }
    }
    return *count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "-soft: no count in '%s' fits", list);
}

static int read_file_line(weft_words line, void *launch) {
    return read_programs(
        &(reader){.launch = launch, .next = line.items, .separator = ":", .in_file = true});
}

static int apply(reader *input, const option *known, const char *flag, const char *value,
                 weft_program *program) {
    weft_launch *launch = input->launch;
    const char *second = NULL;
    bool sets = known->action == SET || known->action == SET_FOR_ALL;
    if (known->action == IGNORE_PAIR || (sets && !strchr(value, '=')))
        WEFT_TRY(take_word(input, flag, known, &second));

    switch (known->action) {
    case RANKS:
        return weft_read_count(flag, value, 1, &program->ranks);
    case RANKS_PER_HOST:
        return weft_read_count(flag, value, 1, &launch->ranks_per_host);
    case TIMEOUT:
        return weft_read_count(flag, value, 0, &launch->timeout);
    case UNIVERSE:
        return weft_read_count(flag, value, 1, &launch->universe);
    case INPUT:
        launch->input_rank = -1;
        return strcmp(value, "none") ? weft_read_count(flag, value, 0, &launch->input_rank) : 0;
    case HOSTS:
        return weft_hosts_add_list(&program->hosts, value);
    case HOST_FILE:
        return weft_hosts_add_file(&program->hosts, value);
    case SET:
        return add_setting(&program->environment, value, second);
    case SET_FOR_ALL:
        return add_setting(&launch->environment, value, second);
    case EXPORT:
        return add_setting(&launch->environment, value, getenv(value));
    case INTERFACE:
        return add_setting(&launch->environment, "WEFT_INTERFACE", value);
    case ERROR_HANDLER:
        return add_setting(&program->environment, "WEFT_INITIAL_ERRHANDLER", value);
    case PROGRAM_FILE:
        if (input->in_file)
            return weft_fail(WEFT_ERR_INPUT, "%s cannot be used inside such a file", flag);
        return weft_read_word_lines(value, read_file_line, launch);
    case SOFT:
        input->soft = value;
        break;
    case KEEP:
        program->environment.kept = value;
        break;
    case KEEP_FOR_ALL:
        launch->environment.kept = value;
        break;
    case FOLDER:
        program->folder = value;
        break;
    case PATH:
        program->path = value;
        break;
    case BIND:
        launch->binding = value;
        break;
    case REPORT_BINDING:
        launch->report_binding = true;
        break;
    case LABEL:
        launch->label = true;
        break;
    case HELP:
        launch->help = true;
        break;
    case VERSION:
        launch->version = true;
        break;
    case IGNORE:
    case IGNORE_PAIR:
        break;
    }
    return WEFT_OK;
}

static int read_option(reader *input, weft_program *program) {
    const char *flag = *input->next++, *name = flag + strspn(flag, "-");
    size_t length = strcspn(name, "=");
    const option *known = find_option(name, length);
    if (!known && name[0] == 'n' && name[1] >= '0' && name[1] <= '9') // -n4, as srun allows
        return weft_read_count("-n", name + 1, 1, &program->ranks);
    if (!known)
        return weft_fail(WEFT_ERR_INPUT, "there is no option '%s'; -help lists them", flag);

    const char *value = "";
    if (name[length] && !known->value)
        return weft_fail(WEFT_ERR_INPUT, "-%.*s takes no value", (int)length, name);
    if (name[length])
        value = name + length + 1;
    else if (known->value)
        WEFT_TRY(take_word(input, flag, known, &value));
    return apply(input, known, flag, value, program);
}

static bool at_program_end(const reader *input) {
    return !*input->next || !strcmp(*input->next, input->separator);
}

static int read_program(reader *input) {
    weft_launch *launch = input->launch;
    weft_program program = {0};
    int before = launch->program_count;
    input->soft = NULL;
    while (!at_program_end(input) && **input->next == '-' && strcmp(*input->next, "--"))
        WEFT_TRY(read_option(input, &program));
    input->next += *input->next && !strcmp(*input->next, "--");
    while (!at_program_end(input))
        weft_words_add(&program.command, *input->next++);

    bool from_file = launch->program_count > before;
    if (from_file && program.hosts.count)
        launch->programs[before].hosts = program.hosts;
    if (!program.command.count)
        return from_file || launch->help || launch->version
                   ? WEFT_OK
                   : weft_fail(WEFT_ERR_INPUT, "no program to run; try mpiexec -n 2 ./program");
    if (input->soft)
        WEFT_TRY(read_soft(input->soft, program.ranks ?: WEFT_MOST_RANKS, &program.ranks));
    launch->programs = weft_resize(launch->programs, launch->program_count + 1, sizeof program);
    launch->programs[launch->program_count++] = program;
    return WEFT_OK;
}

static int read_programs(reader *input) {
    do
        WEFT_TRY(read_program(input));
    while (*input->next++);
    return WEFT_OK;
}

static int read_count_variable(const char *name, int least, int *count) {
    const char *text = weft_setting(name, NULL);
    return text ? weft_read_count(name, text, least, count) : WEFT_OK;
}

int weft_launch_read(char **words, const char *separator, weft_launch *launch) {
    *launch = (weft_launch){0};
    WEFT_TRY(read_count_variable("MPIEXEC_TIMEOUT", 0, &launch->timeout));
    WEFT_TRY(read_count_variable("MPIEXEC_UNIVERSE_SIZE", 1, &launch->universe));
    return read_programs(&(reader){.launch = launch, .next = words, .separator = separator});
}
