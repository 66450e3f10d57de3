#include "launch/options/options.h"

#include "base/error.h"
#include "base/setting.h"
#include "launch/options/lines.h"
#include "launch/options/placement.h"
#include "launch/options/table.h"

struct weft_launch weft_launch;
weft_program weft_next_program;

static char **next;  // the words that are left
static bool in_file; // they are a line of a file of programs

static int read_programs(char **words, const char *separator);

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

const char *weft_fill_form(const char *form, const char *value) {
    const char *gap = strstr(form, "%s");
    return gap ? weft_format("%.*s%s%s", (int)(gap - form), form, value, gap + strlen("%s")) : form;
}

static const char *find_setting(const weft_words *settings, const char *name) {
    for (int i = settings->count; i-- > 0;) {
        if (weft_is_listed(settings->items[i], name, ""))
            return settings->items[i] + strlen(name) + 1;
    }
    return NULL;
}

const char *weft_launch_variable(const char *name) {
    if (weft_launch.spawned)
        return NULL;
    const char *value = find_setting(&weft_launch.programs[0].settings, name)
                            ?: find_setting(&weft_launch.settings, name) ?: getenv(name);
    return value && *value ? value : NULL;
}

int weft_launch_default_host_file(const char *path) {
    if (!weft_launch.default_host_file)
        weft_launch.default_host_file = path;
    return WEFT_OK;
}

static int read_program_line(char *line, void *unused) {
    (void)unused;
    WEFT_SCOPED weft_words words = {0};
    WEFT_TRY(weft_split_words(line, &words));
    return read_programs(words.items, ":");
}

int weft_read_program_file(const char *path) {

    weft_program outer = weft_next_program;
    char **rest = next;
    int before = weft_launch.program_count;
    in_file = true;
    int failure = weft_read_lines(path, read_program_line, NULL);
    in_file = false;
    weft_next_program = outer;
    next = rest;
    if (!failure && weft_launch.program_count == before)
        return weft_fail(WEFT_ERR_INPUT, "%s names no program", path);
    return failure;
}

static int store(const weft_option *known, const char *flag, const char *value,
                 const char *second) {
    weft_placement.signs |= known->signs;
    if (known->flag)
        *known->flag = true;
    if (known->text)
        *known->text = value;
    if (known->note)
        known->note(value, second);
    if (known->count)
        return weft_read_count(flag, value, 1, known->count);
    if (known->form)
        return weft_placement_give(known->directive, weft_fill_form(known->form, value), flag);
    if (known->variable)
        return add_setting(known->settings, known->variable, value);
    if (known->settings)
        return add_setting(known->settings, value, second ?: getenv(value));
    if (known->read && known->read(value))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", flag, weft_error_text());
    return WEFT_OK;
}

// `value` is what followed an `=`, or NULL.
static int apply(const weft_option *known, const char *flag, const char *value) {
    if (known->refusal)
        return weft_fail(WEFT_ERR_INPUT, "%s cannot be obeyed: %s", flag, known->refusal);
    if (in_file && known->read == weft_read_program_file)
        return weft_fail(WEFT_ERR_INPUT, "%s cannot be used inside such a file", flag);
    if (value && !known->value)
        return weft_fail(WEFT_ERR_INPUT, "%s takes no value", flag);
    if (!value && known->value && *next)
        value = *next++;
    bool has_two_words = known->value && strchr(known->value, ' ');
    bool given_as_one = known->settings && value && strchr(value, '='); // NAME=VALUE
    bool needs_second = has_two_words && !given_as_one;
    if ((known->value && !value) || (needs_second && !*next))
        return weft_fail(WEFT_ERR_INPUT, "%s needs %s", flag, known->value);
    return store(known, flag, value ?: "", needs_second ? *next++ : NULL);
}

static int read_option(void) {
    const char *word = *next++;
    const char *name = word + strspn(word, "-");
    const char *equals = strchr(name, '=');
    const char *flag = equals ? weft_format("%.*s", (int)(equals - word), word) : word;
    for (const weft_option *known = weft_options; known->names; known++) {
        if (weft_is_listed(name, known->names, " "))
            return apply(known, flag, equals ? equals + 1 : NULL);
    }
    if (name[0] == 'n' && name[1] >= '0' && name[1] <= '9') // -n4, as srun allows
        return weft_read_count("-n", name + 1, 1, &weft_next_program.ranks);
    return weft_fail(WEFT_ERR_INPUT, "there is no option '%s'; -help lists them", word);
}

// Options beside a file of programs hold for each of those that does not say otherwise.
static void inherit(weft_program *program, const weft_program *outer) {
    weft_words settings = {0};
    for (int i = 0; i < outer->settings.count; i++)
        weft_words_add(&settings, outer->settings.items[i]);
    for (int i = 0; i < program->settings.count; i++)
        weft_words_add(&settings, program->settings.items[i]);
    free(program->settings.items);
    program->settings = settings;
    program->ranks = program->ranks ?: outer->ranks;
    program->kept = program->kept ?: outer->kept;
    program->folder = program->folder ?: outer->folder;
    program->path = program->path ?: outer->path;
    if (!program->hosts.count && !program->file_hosts.count) {
        program->hosts = outer->hosts;
        program->file_hosts = outer->file_hosts;
    }
}

static int add_program(weft_program program) {
    if (program.soft)
        WEFT_TRY(weft_read_soft(program.soft, program.ranks ?: WEFT_MOST_RANKS, &program.ranks));
    int count = weft_launch.program_count++;
    if (!(count & (count - 1))) // the room doubles at each power of two
        weft_launch.programs =
            weft_resize(weft_launch.programs, 2 * (size_t)count + 1, sizeof program);
    weft_launch.programs[count] = program;
    return WEFT_OK;
}

static int read_program(const char *separator) {
    int before = weft_launch.program_count;
    weft_program *program = &weft_next_program;
    *program = (weft_program){0};
    while (*next && **next == '-' && strcmp(*next, separator) && strcmp(*next, "--"))
        WEFT_TRY(read_option());
    if (*next && !strcmp(*next, "--"))
        next++;
    while (*next && strcmp(*next, separator))
        weft_words_add(&program->command, *next++);

    for (int i = before; i < weft_launch.program_count; i++)
        inherit(&weft_launch.programs[i], program);
    if (program->command.count)
        return add_program(*program);

    // A line of a file may hold nothing but options for the whole job.
    bool is_for_a_program = program->ranks || program->settings.count || program->hosts.count ||
                            program->file_hosts.count || program->folder || program->path ||
                            program->kept || program->soft;
    bool may_be_absent = weft_launch.program_count > before || weft_launch.help ||
                         weft_launch.version || (in_file && !is_for_a_program);
    if (may_be_absent)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT, "no program to run; try mpiexec -n 2 ./program");
}

static int read_programs(char **words, const char *separator) {
    next = words;
    do
        WEFT_TRY(read_program(separator));
    while (*next++);
    return WEFT_OK;
}

static int read_variable(const char *name, int least, int *count) {
    const char *value = weft_setting(name, NULL);
    return value ? weft_read_count(name, value, least, count) : WEFT_OK;
}

int weft_launch_read(char **words, const char *separator) {
    weft_launch.spawned = strcmp(separator, ":") != 0;
    if (!weft_launch.spawned)
        WEFT_TRY(read_variable("I_MPI_JOB_TIMEOUT", 0, &weft_launch.timeout));
    WEFT_TRY(read_variable("MPIEXEC_TIMEOUT", 0, &weft_launch.timeout));
    WEFT_TRY(read_variable("MPIEXEC_UNIVERSE_SIZE", 1, &weft_launch.universe));
    WEFT_TRY(read_programs(words, separator));
    if (weft_launch.help || weft_launch.version)
        return WEFT_OK;
    WEFT_TRY(weft_placement_settle());
    return weft_launch_default_host_file(weft_launch_variable("HYDRA_HOST_FILE")
                                             ?: weft_launch_variable("I_MPI_HYDRA_HOST_FILE"));
}
