// The PMI-1 server. A request that makes no sense ends the job, since its sender would otherwise
// wait for ever.

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/words.h"
#include "boot/wire.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/launch.h"

// A rank that has gone is judged when it is reaped, so a reply that fails is no error here.
#define REPLY(rank, ...) ((void)weft_pmi_send((rank)->stream.descriptor, __VA_ARGS__), WEFT_OK)

static int need(weft_pmi_line line, const char *name, size_t room, const char **value) {
    *value = weft_pmi_text(line, name, NULL);
    if (!*value || strlen(*value) >= room)
        return weft_fail(WEFT_ERR_INPUT, "its %s is missing or too long", name);
    return WEFT_OK;
}

static int put(const weft_rank *rank, weft_pmi_line line) {
    const char *key, *value;
    WEFT_TRY(need(line, "key", WEFT_PMI_KEY, &key));
    WEFT_TRY(need(line, "value", WEFT_PMI_VALUE, &value));
    int number = weft_names_add(&weft_run.keys, key);
    if (number == weft_run.values.count)
        weft_words_add(&weft_run.values, NULL);
    free(weft_run.values.items[number]);
    weft_run.values.items[number] = weft_copy_text(value);
    return REPLY(rank, "cmd=put_result rc=0 msg=success");
}

static int get(const weft_rank *rank, weft_pmi_line line) {
    const char *key;
    WEFT_TRY(need(line, "key", WEFT_PMI_KEY, &key));
    int number = weft_names_find(&weft_run.keys, key);
    if (number < 0)
        return REPLY(rank, "cmd=get_result rc=-1 msg=key_not_found");
    return REPLY(rank, "cmd=get_result rc=0 msg=success value=%s", weft_run.values.items[number]);
}

void weft_check_barrier(void) {
    if (weft_run.absent && weft_run.in_barrier)
        weft_run_end(1, "rank %d has exited, but other ranks wait for it in %s",
                     weft_run.absent->number, weft_run.absent->initialized ? "MPI" : "MPI_Init");
}

static int enter_barrier(weft_rank *rank) {
    if (rank->in_barrier)
        return weft_fail(WEFT_ERR_INPUT, "it is in the barrier already");
    rank->in_barrier = true;
    weft_run.in_barrier = (weft_run.in_barrier + 1) % weft_launch.size;
    weft_check_barrier();
    for (int i = 0; !weft_run.in_barrier && i < weft_launch.size; i++) {
        weft_run.ranks[i].in_barrier = false;
        weft_pmi_send(weft_run.ranks[i].stream.descriptor, "cmd=barrier_out");
    }
    return WEFT_OK;
}

static int serve_line(weft_rank *rank, weft_pmi_line line) {
    const char *command;
    WEFT_TRY(need(line, "cmd", WEFT_PMI_KEY, &command));
    if (!strcmp(command, "put"))
        return put(rank, line);
    if (!strcmp(command, "get"))
        return get(rank, line);
    if (!strcmp(command, "barrier_in"))
        return enter_barrier(rank);
    if (!strcmp(command, "get_my_kvsname"))
        return REPLY(rank, "cmd=my_kvsname kvsname=weft");
    if (!strcmp(command, "get_appnum"))
        return REPLY(rank, "cmd=appnum appnum=%d", rank->program);
    if (!strcmp(command, "get_universe_size"))
        return REPLY(rank, "cmd=universe_size size=%d", weft_launch.universe);
    if (!strcmp(command, "get_maxes"))
        return REPLY(rank, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d", WEFT_PMI_NAME,
                     WEFT_PMI_KEY, WEFT_PMI_VALUE);
    if (!strcmp(command, "init")) {
        rank->initialized = true;
        rank->finalized = false;
        return REPLY(rank, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d",
                     weft_pmi_integer(line, "pmi_version", 0) == 1 ? 0 : -1);
    }
    if (!strcmp(command, "finalize")) {
        rank->finalized = true;
        return REPLY(rank, "cmd=finalize_ack");
    }
    if (strcmp(command, "abort"))
        return weft_fail(WEFT_ERR_INPUT, "there is no such command");
    int status = weft_pmi_integer(line, "exitcode", 1);
    weft_run_end(status & 0xff, "rank %d aborted the job with status %d", rank->number, status);
    return WEFT_OK;
}

void weft_serve(weft_rank *rank) {
    weft_pmi_stream *stream = &rank->stream;
    for (bool arrived = true; arrived && stream->descriptor >= 0;) {
        int failure = weft_pmi_receive(stream, &arrived);
        for (weft_pmi_line line; !failure && weft_pmi_take(stream, &line);)
            failure = serve_line(rank, line);
        if (failure == WEFT_ERR_INPUT)
            weft_run_end(1, "rank %d sent a bad PMI request: %s", rank->number, weft_error_text());
        if (failure) {
            epoll_ctl(weft_run.events, EPOLL_CTL_DEL, stream->descriptor, NULL);
            close(stream->descriptor);
            stream->descriptor = -1;
        }
    }
}
