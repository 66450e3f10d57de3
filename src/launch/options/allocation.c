// The hosts of a batch job, from the variables and files that each system's manual describes.
#include <fcntl.h>
#include <unistd.h>

#include "base/setting.h"
#include "fabric/hostlist.h"
#include "launch/options/hosts.h"
#include "launch/options/lines.h"
#include "launch/options/options.h"

static long number_in(const char *variable) {
    return strtol(weft_setting(variable, "0"), NULL, 10);
}

// Reads one of Slurm's lists of counts, such as 4(x2),3. False unless it has one for each host.
static bool read_slurm_counts(const char *variable, long divisor, weft_hosts *hosts) {
    size_t filled = 0;
    for (const char *cursor = weft_setting(variable, ""); *cursor;) {
        char *end;
        long count = strtol(cursor, &end, 10), repeats = 1;
        if (end[0] == '(' && end[1] == 'x')
            repeats = strtol(end + 2, &end, 10);
        if (count < 1 || count > WEFT_MOST_RANKS || (size_t)repeats > hosts->count - filled)
            return false;
        while (repeats--)
            hosts->items[filled++].slots = (int)WEFT_MAX(count / divisor, 1);
        cursor = end + strspn(end, "),");
    }
    return filled == hosts->count;
}

static int read_slurm(const char *node_list, weft_hosts *hosts) {
    WEFT_TRY(weft_hosts_add_list(hosts, node_list));
    if (read_slurm_counts("SLURM_TASKS_PER_NODE", 1, hosts))
        return WEFT_OK;
    // Inside a step, that variable is about the step's own nodes.
    long cpus_per_task = WEFT_MAX(number_in("SLURM_CPUS_PER_TASK"), 1);
    if (read_slurm_counts("SLURM_JOB_CPUS_PER_NODE", cpus_per_task, hosts))
        return WEFT_OK;
    long nodes = (long)hosts->count;
    long tasks = WEFT_MIN(WEFT_MAX(number_in("SLURM_NTASKS"), nodes), WEFT_MOST_RANKS);
    for (long i = 0; i < nodes; i++)
        hosts->items[i].slots = (int)(tasks / nodes + (i < tasks % nodes));
    return WEFT_OK;
}

// Takes HOST COUNT from the start of the text, and leaves the cursor after them.
static int add_counted_host(char **cursor, weft_hosts *hosts) {
    const char *name = strtok_r(*cursor, " \t", cursor);
    if (!name)
        return WEFT_OK;
    int slots;
    WEFT_TRY(weft_read_count(name, strtok_r(NULL, " \t", cursor) ?: "", 1, &slots));
    return weft_hosts_add(hosts, name, slots);
}

static int read_counted_hosts(const char *list, weft_hosts *hosts) {
    WEFT_SCOPED char *copy = weft_copy_text(list);
    for (char *cursor = copy; *cursor;)
        WEFT_TRY(add_counted_host(&cursor, hosts));
    return WEFT_OK;
}

// The rest of the line names a queue and processors.
static int add_grid_engine_line(char *line, void *hosts) {
    return add_counted_host(&line, hosts);
}

static int read_grid_engine(const char *path, weft_hosts *hosts) {
    return weft_read_lines(path, add_grid_engine_line, hosts);
}

static int read_host_file(const char *path, weft_hosts *hosts) {
    return weft_hosts_add_file(hosts, path);
}

static int read_host_list(const char *list, weft_hosts *hosts) {
    return weft_hosts_add_list(hosts, list);
}

// Slurm is first since its wrappers for PBS and LSF set those systems' variables too.
static const struct {
    weft_batch_system system;
    const char *variable;
    int (*read)(const char *value, weft_hosts *hosts);
} sources[] = {
    {WEFT_SLURM, "SLURM_JOB_NODELIST", read_slurm},
    {WEFT_SLURM, "SLURM_NODELIST", read_slurm},
    {WEFT_PBS, "PBS_NODEFILE", read_host_file},
    {WEFT_LSF, "LSB_DJOB_RANKFILE", read_host_file},
    {WEFT_LSF, "LSB_MCPU_HOSTS", read_counted_hosts},
    {WEFT_LSF, "LSB_DJOB_HOSTFILE", read_host_file},
    {WEFT_LSF, "LSB_HOSTS", read_host_list},
    {WEFT_GRID_ENGINE, "PE_HOSTFILE", read_grid_engine},
};

// `srun -n 8 --pty bash` gives its user one task of eight, from which to start jobs on them all.
// The tasks of a further srun inherit its variables, but not its terminal.
static bool is_in_interactive_step(void) {
    if (!weft_setting("SLURM_PTY_PORT", NULL) || weft_setting("WEFT_AGENT", NULL))
        return false;
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0;
}

int weft_allocation_read(weft_batch_system *system, weft_hosts *hosts) {
    *system = WEFT_NO_ALLOCATION;
    // One task among several, whether srun or a launcher started it, has its own host and no more.
    bool is_among_others = number_in("SLURM_STEP_NUM_TASKS") > 1 || number_in("PMI_SIZE") > 1;
    if (is_among_others && !is_in_interactive_step())
        return WEFT_OK;
    for (size_t i = 0; i < WEFT_COUNT(sources); i++) {
        const char *value = weft_setting(sources[i].variable, NULL);
        if (!value || (sources[i].system == WEFT_SLURM && !weft_setting("SLURM_JOB_ID", NULL)))
            continue;
        if (sources[i].read(value, hosts))
            return weft_fail(WEFT_ERR_INPUT, "%s: %s", sources[i].variable, weft_error_text());
        if (!hosts->count)
            return weft_fail(WEFT_ERR_INPUT, "%s names no host", sources[i].variable);
        for (size_t host = 0; host < hosts->count; host++)
            hosts->items[host].slots = WEFT_MAX(hosts->items[host].slots, 1);
        *system = sources[i].system;
        break;
    }
    return WEFT_OK;
}
