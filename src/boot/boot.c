#include "boot/boot.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/error.h"
#include "base/load.h"
#include "base/names.h"
#include "base/setting.h"
#include "base/word.h"
#include "boot/agent.h"
#include "boot/ancestry.h"
#include "boot/launcher.h"

typedef struct {
    char value[WEFT_BOOT_VALUE];
    size_t bytes;
} entry;

static const weft_launcher *launcher; // NULL in a world of one
static pid_t starting_process;        // the process that called on the launcher, if any has
static int own_rank, exit_status = -1;

static pthread_mutex_t launcher_lock = PTHREAD_MUTEX_INITIALIZER;
static weft_names keys;             // that this rank has published
static WEFT_ARRAY(entry) published; // for each
static void (*callers_wait)(int descriptor);

static const char srun_cure[] = "start it with srun --mpi=pmi2 or --mpi=pmix";

// Variables that show that a launcher has started this process, though it offers no PMI or PMIx.
static const struct {
    const char *variable;
    bool is_size;
    const char *cure;
    bool also_by_srun; // with one of Slurm's other MPI plug-ins, such as cray_shasta
} unsupported[] = {
    {"PMI_PORT", false, .cure = "start Hydra without -pmi-port"},
    {"PMI_SIZE", true, "the launcher must also pass PMI_FD", .also_by_srun = true},
    {"OMPI_COMM_WORLD_SIZE", true,
     .cure = "use Open MPI's launcher from version 3 on, or Weft's mpiexec"},
    {"MV2_COMM_WORLD_SIZE", true, .cure = "use Hydra or Weft's mpiexec"},
    {"PALS_RANKID", false, "start it with --pmi=pmix", .also_by_srun = true},
    {"ALPS_APP_PE", false, "use a launcher with PMI-1 or PMIx", .also_by_srun = true},
    {"FLUX_JOB_SIZE", true, .cure = "start it with -o pmi=simple"},
    {"SLURM_STEP_NUM_TASKS", true, .cure = srun_cure},
};

static int refuse_unsupported(void) {
    bool by_srun =
        weft_setting("SLURM_STEP_ID", NULL) || weft_setting("SLURM_STEP_NUM_TASKS", NULL);
    for (size_t i = 0; i < WEFT_COUNT(unsupported); i++) {
        const char *value = weft_setting(unsupported[i].variable, NULL);
        bool is_alone = !value || (unsupported[i].is_size && strcmp(value, "1") == 0);
        const char *cure = by_srun && unsupported[i].also_by_srun ? srun_cure : unsupported[i].cure;
        if (!is_alone)
            return weft_fail(WEFT_ERR_SYSTEM,
                             "this process was started by a launcher that Weft cannot talk to "
                             "(%s=%s): %s; or set WEFT_BOOT=singleton to run it as a world of one",
                             unsupported[i].variable, value, cure);
    }
    return WEFT_OK;
}

static int choose(const weft_launcher **choice) {
    enum { PMI, PMIX, SINGLETON };
    static const char *const names[] = {"pmi", "pmix", "singleton"};

    // Where launchers are nested, PMI's descriptor belongs to the innermost.
    int kind = SINGLETON;
    if (weft_setting("PMI_FD", NULL) && !weft_is_under_inner_pmix())
        kind = PMI;
    else if (weft_setting("PMIX_NAMESPACE", NULL))
        kind = PMIX;
    const char *wanted = weft_setting("WEFT_BOOT", NULL);
    if (wanted)
        kind = weft_word_find(wanted, "launcher", names, WEFT_COUNT(names));
    if (kind < 0)
        return weft_fail(WEFT_ERR_INPUT, "WEFT_BOOT: %s", weft_error_text());
    *choice = kind == PMI ? &weft_launcher_pmi : NULL;
    if (kind == PMIX && weft_load("pmix", "weft_launcher_pmix", (const void **)choice))
        return weft_fail(WEFT_ERR_SYSTEM,
                         "the launcher speaks PMIx, which Weft cannot load (%s); install libpmix, "
                         "or use a launcher with PMI-1, such as srun --mpi=pmi2",
                         weft_error_text());
    return kind == SINGLETON && !wanted ? refuse_unsupported() : WEFT_OK;
}

// Weft's mpiexec and PMIx servers end a job when a rank exits early. Others may only wait.
static bool must_be_told(const weft_launcher *choice) {
    return choice == &weft_launcher_pmi && !weft_setting("WEFT_LAUNCHER", NULL);
}

// Only the low byte reaches the shell, and a failure must not read as success there.
static int failure_status(int status) {
    int low_byte = status & 0xff;
    return low_byte ? low_byte : 1;
}

static void note_exit(int status, void *unused) {
    (void)unused;
    exit_status = status & 0xff;
}

// Runs after the program's own exit handlers and destructors, any of which may call MPI_Finalize.
__attribute__((destructor)) static void report_early_exit(void) {
    if (exit_status < 0 || !launcher || getpid() != starting_process)
        return;
    fprintf(stderr, "weft: rank %d exited with status %d before MPI_Finalize\n", own_rank,
            exit_status);
    fflush(NULL);
    launcher->abort(failure_status(exit_status));
}

// A rank's helper must not take its job's name, write its reports, or call its spawner.
static void forget_job(void) {
    static const char *const variables[] = {"WEFT_JOB", "WEFT_TRAFFIC", "WEFT_FINDINGS",
                                            "WEFT_PARENT"};
    for (size_t i = 0; i < WEFT_COUNT(variables); i++)
        unsetenv(variables[i]);
}

// Gives NULL for a world of one.
static int find_launcher(const weft_launcher **choice) {
    bool movable = false;
    WEFT_TRY(weft_setting_flag("WEFT_MIGRATE", &movable));
    bool is_helper = weft_descends_from_rank();
    *choice = &weft_launcher_proxy;
    if (!is_helper && (!movable || weft_setting("WEFT_BOOT", NULL)))
        WEFT_TRY(choose(choice));
    if (is_helper || (*choice == &weft_launcher_pmi && !weft_agent_claim())) {
        *choice = NULL;
        forget_job();
    }
    return WEFT_OK;
}

int weft_boot_start(weft_boot *self) {
    starting_process = getpid();
    const weft_launcher *choice;
    WEFT_TRY(find_launcher(&choice));
    *self = (weft_boot){.size = 1, .program = -1, .universe = -1, .lifeline = -1};
    if (!choice)
        return WEFT_OK;
    WEFT_TRY(choice->start(self));
    launcher = choice;
    own_rank = self->rank;
    weft_mark_as_rank();
    if (must_be_told(launcher))
        on_exit(note_exit, NULL);

    // A launcher's pipe would hold back output until a block is full, and lose it if the job fails.
    if (lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0) {
        fflush(stdout);
        setvbuf(stdout, NULL, _IOLBF, 0);
    }
    return WEFT_OK;
}

void weft_boot_remember(const char *key, const void *value, size_t bytes) {
    WEFT_HOLD(&launcher_lock);
    size_t number = weft_names_add(&keys, key);
    if (number == published.count)
        WEFT_PUSH(published, (entry){0});
    memcpy(published.items[number].value, value, bytes);
    published.items[number].bytes = bytes;
}

static int fetch(int rank, const char *key, void *value, size_t *bytes) {
    if (rank != own_rank && !launcher)
        return weft_fail(WEFT_ERR_SYSTEM, "there is no launcher to ask");
    if (rank != own_rank)
        return launcher->get(rank, key, value, bytes);
    int number = weft_names_find(&keys, key);
    if (number < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "it was never published");
    if (published.items[number].bytes > *bytes)
        return weft_fail(WEFT_ERR_SYSTEM, "it is longer than %zu bytes", *bytes);
    *bytes = published.items[number].bytes;
    memcpy(value, published.items[number].value, *bytes);
    return WEFT_OK;
}

int weft_boot_put(const char *key, const void *value, size_t bytes) {
    if (strlen(key) > WEFT_BOOT_KEY || bytes > WEFT_BOOT_VALUE)
        return weft_fail(WEFT_ERR_INTERN, "'%s' is too long to publish (%zu bytes)", key, bytes);
    weft_boot_remember(key, value, bytes);
    WEFT_HOLD(&launcher_lock);
    return launcher ? launcher->put(key, value, bytes) : WEFT_OK;
}

int weft_boot_get(int rank, const char *key, void *value, size_t *bytes) {
    pthread_mutex_lock(&launcher_lock);
    int failure = fetch(rank, key, value, bytes);
    pthread_mutex_unlock(&launcher_lock);
    if (failure)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot fetch the %s of rank %d: %s", key, rank,
                         weft_error_text());
    return WEFT_OK;
}

static void wait_unlocked(int descriptor) {
    pthread_mutex_unlock(&launcher_lock);
    if (callers_wait)
        callers_wait(descriptor);
    else
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1));
    pthread_mutex_lock(&launcher_lock);
}

int weft_boot_fence(void (*wait)(int descriptor)) {
    if (!launcher)
        return WEFT_OK;
    WEFT_HOLD(&launcher_lock);
    callers_wait = wait;
    return launcher->fence(wait_unlocked);
}

void weft_boot_finish(void) {
    WEFT_HOLD(&launcher_lock);
    if (launcher)
        launcher->finish();
    launcher = NULL;
}

void weft_boot_give_up(int status) {
    const weft_launcher *choice = launcher;
    if (!starting_process && weft_setting("PMI_FD", NULL) && choose(&choice))
        return;
    if (!must_be_told(choice))
        return;
    bool connected = launcher || choice->start(&(weft_boot){0}) == WEFT_OK;
    if (connected)
        choice->abort(failure_status(status));
}

void weft_boot_abort_for_child(int status) {
    if (weft_inherited_pmi_socket() >= 0 && must_be_told(&weft_launcher_pmi))
        weft_launcher_pmi.abort(status);
}

void weft_boot_abort(int status) {
    if (status != 0)
        status = failure_status(status);
    fflush(stdout);
    fflush(stderr);
    if (launcher)
        launcher->abort(status);
    _exit(status);
}
