#include "launch/agent/tree/setup.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting.h"

weft_chars weft_setup;
struct rlimit weft_users_file_limit;

// Those that job scripts raise with `ulimit`.
static const int limits[] = {RLIMIT_STACK, RLIMIT_CORE, RLIMIT_MEMLOCK, RLIMIT_NOFILE};

// These describe a login, and mean nothing on another host.
static const char of_the_login[] =
    "@(HOST|HOSTNAME|DISPLAY|KRB5CCNAME|SSH_*|XDG_RUNTIME_DIR|XDG_SESSION_*|DBUS_SESSION_*)=*";

// A batch system sets these anew for each host, and then the host's own value holds.
static const char of_the_host[] =
    "@(SLURMD_*|SLURM_@(NODEID|PROCID|LOCALID|GTIDS|TASK_PID|CPUS_ON_NODE|GPUS_ON_NODE|TOPOLOGY_*|"
    "STEP*|CPU_BIND*)|PBS_@(NODENUM|TASKNUM|VNODENUM|MOMPORT)|LSB_BIND_*|LSF_PM_*|"
    "SGE_@(BINDING|JOB_SPOOL_DIR|HGR_*)|*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)=*";

static const char *missing_folder;
static int folder_error;

static void pack_program(const weft_program *program) {
    weft_pack_words(&weft_setup, &program->command);
    weft_pack_words(&weft_setup, &program->settings);
    weft_pack_text(&weft_setup, program->kept);
    weft_pack_text(&weft_setup, program->folder);
    weft_pack_text(&weft_setup, program->path);
}

static void unpack_program(const char **cursor, weft_program *program) {
    program->command = weft_unpack_words(cursor);
    program->settings = weft_unpack_words(cursor);
    program->kept = weft_unpack_text(cursor);
    program->folder = weft_unpack_text(cursor);
    program->path = weft_unpack_text(cursor);
}

static void pack_launch(void) {
    weft_pack_words(&weft_setup, &weft_launch.settings);
    weft_pack_text(&weft_setup, weft_launch.kept);
    weft_pack_number(&weft_setup, weft_launch.input_rank);
    weft_pack_number(&weft_setup, weft_launch.program_count);
    for (int i = 0; i < weft_launch.program_count; i++)
        pack_program(&weft_launch.programs[i]);
}

static void unpack_launch(const char **cursor) {
    weft_launch.settings = weft_unpack_words(cursor);
    weft_launch.kept = weft_unpack_text(cursor);
    weft_launch.input_rank = (int)weft_unpack_number(cursor);
    weft_launch.program_count = (int)weft_unpack_number(cursor);
    weft_launch.programs = WEFT_NEW(weft_program, weft_launch.program_count);
    for (int i = 0; i < weft_launch.program_count; i++)
        unpack_program(cursor, &weft_launch.programs[i]);
}

static void pack_environment(void) {
    weft_words environment = {0};
    weft_words_inherit(&environment, of_the_login);
    weft_pack_words(&weft_setup, &environment);
    weft_words_free(&environment);
}

static bool suits_this_host(const char *setting) {
    static const char temporary[] = "TMPDIR=";
    if (!strncmp(setting, temporary, strlen(temporary)))
        return access(setting + strlen(temporary), W_OK) == 0;
    if (fnmatch(of_the_host, setting, FNM_EXTMATCH))
        return true;
    WEFT_SCOPED char *name = weft_format("%.*s", (int)strcspn(setting, "="), setting);
    return !getenv(name);
}

static void unpack_environment(const char **cursor) {
    weft_words environment = weft_unpack_words(cursor);
    for (int i = 0; i < environment.count; i++) {
        if (suits_this_host(environment.items[i]))
            putenv(environment.items[i]);
    }
    free(environment.items);
}

static struct rlimit limit_of(int resource) {
    struct rlimit limit = weft_users_file_limit;
    if (resource != RLIMIT_NOFILE)
        getrlimit(resource, &limit);
    return limit;
}

static void pack_process(void) {
    WEFT_SCOPED char *folder = get_current_dir_name();
    weft_pack_text(&weft_setup, folder);
    mode_t mask = umask(0);
    umask(mask);
    weft_pack_number(&weft_setup, mask);
    for (size_t i = 0; i < WEFT_COUNT(limits); i++)
        weft_pack_number(&weft_setup, (int64_t)limit_of(limits[i]).rlim_cur);
}

// A login node allows little locked memory, where the networks of the other hosts need much.
static void adopt_limit(int resource, rlim_t wanted) {
    struct rlimit limit = limit_of(resource);
    if (resource == RLIMIT_MEMLOCK && wanted < limit.rlim_cur)
        return;
    limit.rlim_cur = WEFT_MIN(wanted, limit.rlim_max);
    if (resource == RLIMIT_NOFILE)
        weft_users_file_limit = limit;
    else
        setrlimit(resource, &limit);
}

static void unpack_process(const char **cursor) {
    const char *folder = weft_unpack_text(cursor);
    if (folder && chdir(folder)) {
        missing_folder = folder;
        folder_error = errno;
    }
    umask((mode_t)weft_unpack_number(cursor));
    for (size_t i = 0; i < WEFT_COUNT(limits); i++)
        adopt_limit(limits[i], (rlim_t)weft_unpack_number(cursor));
}

void weft_setup_make(bool deep) {
    weft_pack_number(&weft_setup, deep);
    pack_launch();
    pack_environment();
    pack_process();
}

void weft_setup_take(const weft_tree_message *message, bool *deep) {
    WEFT_EXTEND(weft_setup, message->payload, message->bytes);
    const char *cursor = weft_setup.items;
    *deep = weft_unpack_number(&cursor);
    unpack_launch(&cursor);
    unpack_environment(&cursor);
    unpack_process(&cursor);
}

int weft_setup_check_folder(const weft_program *program) {
    bool has_own_folder = program->folder && *program->folder == '/';
    if (!missing_folder || has_own_folder)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT, "cannot enter '%s' (-wdir names another folder): %s",
                     missing_folder, strerror(folder_error));
}

const char *weft_setup_variable(const char *name) {
    size_t length = strlen(name);
    for (int i = weft_launch.settings.count - 1; i >= 0; i--) {
        const char *setting = weft_launch.settings.items[i];
        if (!strncmp(setting, name, length) && setting[length] == '=' && setting[length + 1])
            return setting + length + 1;
    }
    return weft_setting(name, NULL);
}
