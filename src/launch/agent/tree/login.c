#include "launch/agent/tree/login.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/setting.h"
#include "launch/agent/agent.h"
#include "launch/agent/guard.h"
#include "launch/agent/leftovers.h"
#include "launch/agent/tree/tree.h"
#include "launch/install.h"

enum { LAST_WORDS = 800, MOST_LIST_BYTES = 64 << 20 };

// The variables of a step or an allocation would make srun repeat its shape: its tasks, and the
// CPUs and devices of each. Without them an agent gets all that the job has on its host.
static const char shape_of_step[] =
    "@(SLURM_!(CONF*|JOB_ID=*|JWT=*|CLUSTER*|WORKING_CLUSTER=*|NETWORK=*)|SRUN_*|PMI*)";

typedef struct {
    pid_t process;
    int agent;
    int output; // a file that takes all it prints, which matters only if it fails
} login;

static WEFT_ARRAY(login) logins;

static bool is_on_path(const char *program) {
    WEFT_SCOPED char *folders = weft_copy_text(weft_setting("PATH", ""));
    for (char *rest = folders; rest;) {
        WEFT_SCOPED char *path = weft_format("%s/%s", strsep(&rest, ":"), program);
        if (!access(path, X_OK))
            return true;
    }
    return false;
}

weft_login_means weft_login_choose(weft_batch_system batch_system) {
    if (weft_setting("WEFT_RSH", NULL))
        return WEFT_BY_RSH;
    switch (batch_system) {
    case WEFT_SLURM:
        return WEFT_BY_SRUN;
    case WEFT_PBS: // Torque has no such command
        return is_on_path("pbs_tmrsh") ? WEFT_BY_PBS_TMRSH : WEFT_BY_RSH;
    case WEFT_LSF:
        return WEFT_BY_BLAUNCH;
    case WEFT_GRID_ENGINE:
        return WEFT_BY_QRSH;
    default:
        return WEFT_BY_RSH;
    }
}

int weft_start_apart(char *const *command, char *const *environment, const int streams[3],
                     pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        posix_spawn_file_actions_adddup2(&files, streams[stream], stream);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &(sigset_t){0});
    int error = posix_spawnp(child, command[0], &files, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    errno = error;
    return error ? weft_fail(WEFT_ERR_SYSTEM, "cannot run %s: %m", command[0]) : WEFT_OK;
}

// After the invitation comes a list of hosts, in which an agent without a number finds its own.
static int write_invitation(int file, const weft_words *hosts) {
    WEFT_SCOPED weft_chars list = {0};
    weft_pack_words(&list, hosts);
    uint64_t list_bytes = list.count;
    if (file < 0 || !weft_write_all(file, &weft_own_invitation, sizeof weft_own_invitation) ||
        !weft_write_all(file, &list_bytes, sizeof list_bytes) ||
        !weft_write_all(file, list.items, list.count) || lseek(file, 0, SEEK_SET))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot write the invitation for other hosts: %m");
    return WEFT_OK;
}

// pbs_tmrsh passes on neither input nor variables, so the hosts must share the home folder.
static int save_invitation(const char **path) {
    static char *saved;
    static in_port_t saved_port;
    if (!saved)
        saved =
            weft_format("%s/.weft-invitation-%016" PRIx64, weft_setting("HOME", ""), weft_agent.id);
    *path = saved;
    if (saved_port == weft_own_invitation.parent.port && !access(saved, R_OK))
        return WEFT_OK;
    weft_leftovers_expect(WEFT_LEFTOVER_INVITATION, saved);
    unlink(saved);
    int file = open(saved, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int failure = write_invitation(file, &(weft_words){0});
    close(file);
    saved_port = weft_own_invitation.parent.port;
    return failure ? weft_fail(failure, "%s: %s", saved, weft_error_text()) : WEFT_OK;
}

#define ADD(...) weft_words_add(command, weft_format(__VA_ARGS__))

static void add_srun(weft_words *command, const weft_words *hosts) {
    WEFT_SCOPED weft_chars list = {0};
    for (int i = 0; i < hosts->count; i++) {
        WEFT_EXTEND(list, hosts->items[i], strlen(hosts->items[i]));
        WEFT_PUSH(list, i + 1 < hosts->count ? ',' : '\0');
    }
    ADD("srun");
    ADD("--nodelist=%s", list.items);
    ADD("--nodes=%d", hosts->count);
    ADD("--ntasks=%d", hosts->count);
    ADD("--ntasks-per-node=1");
    ADD("--overlap");
    ADD("--cpu-bind=none"); // the agent binds the ranks
    ADD("--mpi=none");
    ADD("--quiet");
    ADD("--export=ALL");
    ADD("--kill-on-bad-exit=0"); // mpiexec ends the job, and says why
    ADD("--wait=0");
}

static int make_command(weft_words *command, weft_login_means means, int agent,
                        const weft_words *hosts) {
    if (means == WEFT_BY_SRUN) {
        add_srun(command, hosts);
    } else if (means == WEFT_BY_PBS_TMRSH) {
        ADD("pbs_tmrsh");
    } else if (means == WEFT_BY_BLAUNCH) {
        ADD("blaunch");
    } else if (means == WEFT_BY_QRSH) {
        ADD("qrsh");
        ADD("-inherit");
    } else {
        ADD("%s/libexec/weft/rsh", weft_prefix());
    }
    if (means != WEFT_BY_SRUN)
        ADD("%s", hosts->items[0]);

    WEFT_SCOPED char *program = weft_format("%s/bin/mpiexec", weft_prefix());
    bool by_shell = means != WEFT_BY_SRUN && means != WEFT_BY_PBS_TMRSH;
    weft_words_add(command, by_shell ? weft_quote(program) : weft_copy_text(program));
    ADD(WEFT_AS_AGENT);
    ADD("%d", WEFT_MAX(agent, 0));
    if (means == WEFT_BY_PBS_TMRSH) {
        const char *path;
        WEFT_TRY(save_invitation(&path));
        ADD("%s", path);
    }
    return WEFT_OK;
}

static void report_end(int agent, int status, const char *words) {
    weft_tree_up((weft_tree_message){WEFT_REPORT_LOGIN_ENDED, .number = agent, .flags = status,
                                     WEFT_WITH_TEXT(words)});
}

static void start(weft_login_means means, int agent, const weft_words *hosts) {
    login made = {.agent = agent, .output = memfd_create("login", MFD_CLOEXEC)};
    int input = memfd_create("invitation", MFD_CLOEXEC);
    weft_words command = {0}, environment = {0};
    weft_words_inherit(&environment, means == WEFT_BY_SRUN ? shape_of_step : "");
    int failure = write_invitation(input, hosts) ?: make_command(&command, means, agent, hosts);
    if (!failure)
        failure = weft_start_apart(command.items, environment.items,
                                   (int[]){input, made.output, made.output}, &made.process);
    close(input);
    weft_words_free(&command);
    weft_words_free(&environment);
    if (!failure) {
        WEFT_PUSH(logins, made);
        return;
    }
    close(made.output);
    WEFT_SCOPED char *reason = weft_copy_text(weft_error_text());
    report_end(agent, WEFT_STATUS_CANNOT_RUN, reason);
}

void weft_login_start(weft_login_means means, int agent, const char *host) {
    start(means, agent, &(weft_words){(char *[]){(char *)host, NULL}, 1});
}

void weft_login_start_all(const weft_words *hosts) {
    start(WEFT_BY_SRUN, WEFT_ALL_AGENTS, hosts);
}

// The last lines of the file, as one.
static void read_last_words(int file, char words[LAST_WORDS]) {
    char text[LAST_WORDS / 2] = "";
    off_t start = WEFT_MAX(lseek(file, 0, SEEK_END) - (off_t)sizeof text + 1, 0);
    char *rest = pread(file, text, sizeof text - 1, start) > 0 ? text : NULL;
    if (rest && start > 0 && strchr(text, '\n') != strrchr(text, '\n'))
        strsep(&rest, "\n"); // its beginning is missing
    char *end = words;
    *end = '\0';
    while (rest) {
        const char *line = strsep(&rest, "\r\n");
        if (*line)
            end = stpcpy(end == words ? end : stpcpy(end, "; "), line);
    }
}

void weft_login_reaped(pid_t process, int status) {
    for (size_t i = 0; i < logins.count; i++) {
        login ended = logins.items[i];
        if (ended.process != process)
            continue;
        logins.items[i] = logins.items[--logins.count];
        char words[LAST_WORDS];
        read_last_words(ended.output, words);
        close(ended.output);
        report_end(ended.agent, weft_shell_status(status), words);
        return;
    }
}

bool weft_is_login(pid_t process) {
    for (size_t i = 0; i < logins.count; i++) {
        if (logins.items[i].process == process)
            return true;
    }
    return false;
}

bool weft_logins_remain(void) {
    return logins.count > 0;
}

void weft_login_kill(int agent) {
    for (size_t i = 0; i < logins.count; i++) {
        if (agent == WEFT_ALL_AGENTS || logins.items[i].agent == agent)
            weft_signal_group(logins.items[i].process, SIGKILL);
    }
}

static int find_own_number(int file, int *agent) {
    uint64_t bytes;
    if (!weft_read_all(file, &bytes, sizeof bytes) || bytes > MOST_LIST_BYTES)
        return weft_fail(WEFT_ERR_INPUT, "the invitation is incomplete");
    WEFT_SCOPED char *list = weft_alloc_zero(bytes + 2, 1);
    weft_read_all(file, list, bytes);
    const char *own = weft_setting("SLURMD_NODENAME", ""), *cursor = list;
    *agent = 1;
    for (const char *host = weft_unpack_text(&cursor); host; host = weft_unpack_text(&cursor)) {
        if (!strcasecmp(host, own))
            return WEFT_OK;
        *agent += 1;
    }
    return weft_fail(WEFT_ERR_INPUT, "Slurm calls this host '%s'; give mpiexec that name", own);
}

int weft_login_accept(char **words, weft_agent_invitation *invitation, int *agent) {
    long number;
    WEFT_TRY(weft_parse_integer(WEFT_AS_AGENT, words[0] ?: "", 0, INT32_MAX, &number));
    int file = words[1] ? open(words[1], O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (file < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "%s: %m; the hosts must share that folder", words[1]);
    if (!weft_read_all(file, invitation, sizeof *invitation))
        return weft_fail(WEFT_ERR_INPUT, "the agent got no invitation: WEFT_RSH must pass on "
                                         "standard input, which `ssh -n` does not");
    if (strncmp(invitation->version, WEFT_VERSION, sizeof invitation->version))
        return weft_fail(WEFT_ERR_INPUT, "this host has Weft %s, and mpiexec another",
                         WEFT_VERSION);
    *agent = (int)number;
    if (words[1])
        close(file);
    return number ? WEFT_OK : find_own_number(STDIN_FILENO, agent);
}
