#include "boot/spawn.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/load.h"
#include "base/setting.h"

static WEFT_ARRAY(weft_spawned_job) kept;
static pid_t outliving; // this process and not one that it forks, once it has left its job

// A program that forgets to ask for its parent would otherwise spawn itself for ever.
static int next_generation(double *generation) {
    double most = 8;
    WEFT_TRY(weft_setting_number("WEFT_SPAWN_DEPTH", &most));
    WEFT_TRY(weft_setting_number("WEFT_GENERATION", generation));
    most = WEFT_MIN(most, 1000);
    *generation += 1;
    if (*generation > most)
        return weft_fail(WEFT_ERR_SPAWN,
                         "spawned jobs may be nested only %g deep; if the program is meant to go "
                         "deeper, raise WEFT_SPAWN_DEPTH (at most 1000)",
                         most);
    return WEFT_OK;
}

int weft_boot_spawn(const weft_words *programs, const char *parent, weft_spawned_job *job) {
    double generation = 0;
    WEFT_TRY(next_generation(&generation));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return weft_fail(WEFT_ERR_SPAWN, "cannot make a socket: %m");

    WEFT_SCOPED char *mpiexec = weft_format("%s/../bin/mpiexec", weft_library_folder);
    weft_words command = {0}, environment = {0};
    weft_words_add(&command, mpiexec);
    weft_words_add(&command, WEFT_SPAWNED);
    weft_words_add(&command, "-bind-to=none"); // the parents have the cores already
    for (int i = 0; i < programs->count; i++)
        weft_words_add(&command, programs->items[i]);

    // A port's name admits whoever knows it, and a command line is there for all to read.
    weft_words_add(&environment, weft_format("WEFT_PARENT=%s", parent));
    weft_words_add(&environment, weft_format("WEFT_GENERATION=%g", generation));
    weft_words_inherit(&environment, "@(WEFT_@(PARENT|GENERATION|JOB|TRAFFIC|FINDINGS|MIGRATE|"
                                     "INITIAL_ERRHANDLER)|MPIEXEC_TIMEOUT)=*");

    job->socket = ends[0];
    int failure = weft_start_program(command.items, environment.items, (int[]){ends[1], -1, -1},
                                     &job->launcher);
    close(ends[1]);
    if (failure)
        close(ends[0]);
    free(command.items);
    weft_words_free(&environment);
    return failure ? WEFT_ERR_SPAWN : WEFT_OK;
}

int weft_spawned_job_wait(const weft_spawned_job *job) {
    unsigned char status = 1;
    weft_read_all(job->socket, &status, 1);
    close(job->socket);
    waitpid(job->launcher, NULL, 0);
    return status;
}

void weft_spawned_job_keep(const weft_spawned_job *job) {
    WEFT_PUSH(kept, *job);
}

void weft_spawned_jobs_reap(void) {
    for (size_t i = kept.count; i-- > 0;) {
        const weft_spawned_job *job = &kept.items[i];
        // The socket goes first: the program may have reaped mpiexec, and its id be in use again.
        struct pollfd ended = {.fd = job->socket, .events = POLLIN};
        if (poll(&ended, 1, 0) < 1 || waitpid(job->launcher, NULL, WNOHANG) == 0)
            continue;
        close(job->socket);
        kept.items[i] = kept.items[--kept.count];
    }
}

void weft_spawned_jobs_wait_at_exit(void) {
    outliving = getpid();
}

// Later than every atexit handler, of which one may be what leaves the job.
__attribute__((destructor)) static void wait_for_all(void) {
    if (!kept.count || outliving != getpid())
        return;
    fflush(stdout);
    while (kept.count)
        weft_spawned_job_wait(&kept.items[--kept.count]);
}
