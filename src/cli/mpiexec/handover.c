#include "cli/mpiexec/handover.h"

#include <sys/mman.h>

#include "base/local_socket.h"
#include "base/processors.h"
#include "base/setting.h"
#include "boot/spawn.h"
#include "cli/install.h"
#include "cli/mpiexec/program.h"
#include "control/server.h"

static int slurm_number(const char *variable) {
    return (int)strtol(weft_setting(variable, "0"), NULL, 10);
}

// A task that srun started beside others has its own host and no more.
static bool in_allocation(void) {
    return weft_setting("SLURM_JOB_ID", NULL) && slurm_number("SLURM_STEP_NUM_TASKS") <= 1;
}

// A program without hosts of its own takes its turn on those of the first.
static const weft_hosts *hosts_of(const weft_launch *launch, int program) {
    const weft_hosts *own = &launch->programs[program].hosts;
    return own->count ? own : &launch->programs[0].hosts;
}

static int turn_length(const weft_launch *launch, const weft_host *host) {
    return launch->ranks_per_host ?: host->ranks ?: 1;
}

static int64_t default_size(const weft_launch *launch, int program) {
    const weft_hosts *hosts = hosts_of(launch, program);
    int64_t size = 0;
    for (int i = 0; i < hosts->count; i++)
        size += turn_length(launch, &hosts->items[i]);
    if (size || launch->program_count > 1)
        return size ?: 1;
    int nodes = in_allocation() ? WEFT_MAX(slurm_number("SLURM_JOB_NUM_NODES"), 1) : 1;
    if (launch->ranks_per_host)
        return (int64_t)nodes * launch->ranks_per_host;
    return in_allocation() ? WEFT_MAX(slurm_number("SLURM_NTASKS"), nodes) : weft_processor_count();
}

int weft_settle_sizes(weft_launch *launch) {
    for (int i = 0; i < launch->program_count; i++) {
        if (!launch->programs[i].ranks)
            launch->programs[i].ranks = (int)WEFT_MIN(default_size(launch, i), INT_MAX);
    }
    int size = weft_launch_size(launch);
    if (size > WEFT_MOST_RANKS)
        return weft_fail(WEFT_ERR_INPUT, "a job has at most %d ranks", WEFT_MOST_RANKS);
    if (launch->input_rank >= size)
        return weft_fail(WEFT_ERR_INPUT, "-stdin: there is no rank %d", launch->input_rank);
    return WEFT_OK;
}

// By name alone, since a resolver may hang or not know this host.
static bool is_here(const char *name) {
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    if (!strcasecmp(name, own) || !strcasecmp(name, "localhost") || !strcmp(name, "127.0.0.1"))
        return true;
    own[strcspn(own, ".")] = '\0';
    return !strcasecmp(name, own);
}

static bool names_hosts(const weft_launch *launch) {
    for (int program = 0; program < launch->program_count; program++) {
        if (launch->programs[program].hosts.count)
            return true;
    }
    return false;
}

// The host of each rank.
static weft_words deal(const weft_launch *launch) {
    static char own[HOST_NAME_MAX + 1];
    gethostname(own, sizeof own - 1);
    weft_words dealt = {0};
    const weft_hosts *hosts = NULL;
    for (int program = 0, turn = 0, taken = 0; program < launch->program_count; program++) {
        if (hosts != hosts_of(launch, program))
            turn = taken = 0;
        hosts = hosts_of(launch, program);
        for (int i = 0; i < launch->programs[program].ranks; i++) {
            const weft_host *host = hosts->count ? &hosts->items[turn] : NULL;
            weft_words_add(&dealt, host && strcasecmp(host->name, "localhost") ? host->name : own);
            if (host && ++taken == turn_length(launch, host)) {
                turn = (turn + 1) % hosts->count;
                taken = 0;
            }
        }
    }
    return dealt;
}

bool weft_needs_handover(const weft_launch *launch) {
    if (!names_hosts(launch))
        return in_allocation() && slurm_number("SLURM_JOB_NUM_NODES") > 1;
    weft_words dealt = deal(launch);
    int rank = 0;
    while (rank < dealt.count && is_here(dealt.items[rank]))
        rank++;
    free(dealt.items);
    return rank < dealt.count;
}

// Lists each rank's host in a file that has no name to clean up, and that the next launcher
// inherits. With `in_runs`, neighbours on one host share a line, as HOST:COUNT.
static int write_hosts(const weft_launch *launch, bool in_runs, char **path) {
    weft_words dealt = deal(launch);
    int file = memfd_create("hosts", 0);
    for (int rank = 0, run; rank < dealt.count; rank += run) {
        const char *host = dealt.items[rank];
        for (run = 1; in_runs && rank + run < dealt.count; run++) {
            if (strcmp(host, dealt.items[rank + run]))
                break;
        }
        if ((in_runs ? dprintf(file, "%s:%d\n", host, run) : dprintf(file, "%s\n", host)) < 0)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot list the hosts: %m");
    }
    *path = weft_format("/proc/self/fd/%d", file);
    return WEFT_OK;
}

static int add_srun_options(const weft_launch *launch, weft_words *command) {
    int size = weft_launch_size(launch);
    weft_words_add(command, "--mpi=pmi2");
    weft_words_add(command, "--kill-on-bad-exit");
    weft_words_add(command, "--export=ALL");
    weft_words_add(command, "--overlap");
    weft_words_add(command, weft_format("--ntasks=%d", size));
    weft_words_add(command, launch->input_rank < 0 ? "--input=none"
                                                   : weft_format("--input=%d", launch->input_rank));
    if (size > slurm_number("SLURM_NTASKS") || launch->ranks_per_host || names_hosts(launch))
        weft_words_add(command, "--overcommit");
    if (launch->label)
        weft_words_add(command, "--label");
    if (launch->timeout)
        weft_words_add(command, weft_format("--time=0:%d", launch->timeout));
    if (launch->binding && !strcasecmp(launch->binding, "none"))
        weft_words_add(command, "--cpu-bind=none");
    if (!names_hosts(launch)) {
        if (launch->ranks_per_host)
            weft_words_add(command, weft_format("--ntasks-per-node=%d", launch->ranks_per_host));
        return WEFT_OK;
    }

    // srun would take the allocation's own shape for a request, and find that it conflicts.
    char *path;
    WEFT_TRY(write_hosts(launch, false, &path));
    setenv("SLURM_HOSTFILE", path, true);
    unsetenv("SLURM_NNODES");
    unsetenv("SLURM_JOB_NUM_NODES");
    unsetenv("SLURM_NTASKS_PER_NODE");
    weft_words_add(command, "--distribution=arbitrary");
    return WEFT_OK;
}

static void add_pair(weft_words *command, const char *option, const char *value) {
    weft_words_add(command, option);
    weft_words_add(command, value);
}

static int add_hydra_options(const weft_launch *launch, weft_words *command) {
    if (launch->input_rank > 0)
        return weft_fail(WEFT_ERR_INPUT, "-stdin: across hosts, only rank 0 can read the input");
    if (launch->input_rank < 0 && !freopen("/dev/null", "r", stdin))
        return weft_fail(WEFT_ERR_SYSTEM, "/dev/null: %m");
    if (names_hosts(launch)) {
        char *path;
        WEFT_TRY(write_hosts(launch, true, &path));
        add_pair(command, "-f", path);
    } else if (launch->ranks_per_host) {
        add_pair(command, "-ppn", weft_format("%d", launch->ranks_per_host));
    }
    add_pair(command, "-launcher", "rsh");
    add_pair(command, "-launcher-exec", weft_format("%s/libexec/weft/reach", weft_prefix()));
    if (launch->label)
        weft_words_add(command, "-prepend-rank");
    if (launch->binding)
        add_pair(command, "-bind-to", launch->binding);
    if (launch->universe)
        add_pair(command, "-usize", weft_format("%d", launch->universe));
    if (launch->timeout)
        weft_set_number("MPIEXEC_TIMEOUT", launch->timeout);
    add_pair(command, "-n", weft_format("%d", weft_launch_size(launch)));
    return WEFT_OK;
}

// The copies get only what concerns a rank, so that they need none of the files that were read
// here.
static void add_program(const weft_launch *launch, const weft_program *program,
                        weft_words *command) {
    const char *kept = program->environment.kept ?: launch->environment.kept;
    add_pair(command, "-n", weft_format("%d", program->ranks));
    for (int i = 0; i < program->environment.settings.count; i++)
        add_pair(command, "-env", program->environment.settings.items[i]);
    if (kept)
        weft_words_add(command, weft_format("-envlist=%s", kept));
    if (program->folder)
        add_pair(command, "-wdir", program->folder);
    if (program->path)
        add_pair(command, "-path", program->path);
    weft_words_add(command, "--");
    for (int i = 0; i < program->command.count; i++)
        weft_words_add(command, program->command.items[i]);
}

// Lets `weft ps` find a job that has no rank on this host. The next launcher inherits the socket.
static void put_up_signpost(const weft_launch *launch) {
    const char *first = names_hosts(launch) ? deal(launch).items[0] : "localhost";
    if (is_here(first))
        return;
    int signpost = socket(AF_UNIX, SOCK_STREAM, 0);
    weft_local_address address =
        weft_local_name(WEFT_SIGNPOST_NAME, geteuid(), getpid(), signpost, first);
    weft_local_bind(signpost, &address);
}

int weft_hand_over(const weft_launch *launch) {
    put_up_signpost(launch);
    bool slurm = in_allocation() && !weft_setting("WEFT_RSH", NULL);
    weft_words command = {0};
    weft_words_add(&command, slurm ? "srun" : "mpiexec.hydra");
    WEFT_TRY(slurm ? add_srun_options(launch, &command) : add_hydra_options(launch, &command));
    add_pair(&command, weft_format("%s/bin/mpiexec", weft_prefix()), WEFT_AS_RANK);
    for (int i = 0; i < launch->environment.settings.count; i++)
        add_pair(&command, "-genv", launch->environment.settings.items[i]);
    for (int i = 0; i < launch->program_count; i++) {
        if (i)
            weft_words_add(&command, WEFT_NEXT_PROGRAM);
        add_program(launch, &launch->programs[i], &command);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command.items[0], command.items);
    return weft_fail(WEFT_ERR_SYSTEM,
                     "other hosts are reached through %s, which cannot be run: %m%s",
                     command.items[0], slurm ? "" : "; install MPICH's launcher (Debian: mpich)");
}

int weft_become_rank(const weft_launch *launch) {
    int rank, index = 0;
    WEFT_TRY(weft_read_count("PMI_RANK", weft_setting("PMI_RANK", ""), 0, &rank));
    while (index + 1 < launch->program_count && rank >= launch->programs[index].ranks)
        rank -= launch->programs[index++].ranks;
    const weft_program *program = &launch->programs[index];
    WEFT_TRY(weft_program_environment(launch, program));
    weft_set_number("WEFT_PROGRAM", index);
    unsetenv("WEFT_LAUNCHER");
    unsetenv("WEFT_BOOT");
    weft_words places = weft_program_places(program);
    bool in_folder = weft_program_execute(program, &places);
    return weft_program_fail(program, in_folder, errno);
}
