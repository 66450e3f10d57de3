// A request that makes no sense ends the job, since its sender would otherwise wait for ever.
#include "launch/agent/pmi/server.h"

#include <string.h>
#include <sys/epoll.h>

#include "base/base.h"
#include "base/error.h"
#include "boot/wire.h"
#include "launch/agent/agent.h"
#include "launch/agent/loop.h"
#include "launch/agent/pmi/barrier.h"
#include "launch/agent/pmi/keys.h"
#include "launch/agent/tree/tree.h"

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
    weft_keys_put(key, value);
    return REPLY(rank, "cmd=put_result rc=0 msg=success");
}

static int get(weft_rank *rank, weft_pmi_line line) {
    const char *key;
    WEFT_TRY(need(line, "key", WEFT_PMI_KEY, &key));
    weft_keys_get(key, rank);
    return WEFT_OK;
}

void weft_server_answer(const weft_rank *rank, const char *value) {
    if (value)
        (void)REPLY(rank, "cmd=get_result rc=0 msg=success value=%s", value);
    else
        (void)REPLY(rank, "cmd=get_result rc=-1 msg=key_not_found");
}

static int enter_barrier(weft_rank *rank) {
    if (rank->in_barrier)
        return weft_fail(WEFT_ERR_INPUT, "it is in the barrier already");
    weft_barrier_enter(rank);
    return WEFT_OK;
}

void weft_server_release(const weft_rank *rank) {
    (void)REPLY(rank, "cmd=barrier_out");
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
        return REPLY(rank, "cmd=universe_size size=%d", weft_ranks.universe);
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
    weft_tree_up((weft_tree_message){WEFT_REPORT_ABORTED, .rank = rank->number, .number = status});
    return WEFT_OK;
}

void weft_server_serve(weft_rank *rank) {
    weft_pmi_stream *stream = &rank->stream;
    for (bool arrived = true; arrived && stream->descriptor >= 0;) {
        int failure = weft_pmi_receive(stream, &arrived);
        for (weft_pmi_line line; !failure && weft_pmi_take(stream, &line);)
            failure = serve_line(rank, line);
        if (failure == WEFT_ERR_INPUT)
            weft_agent_fail(1, "rank %d sent a bad PMI request: %s", rank->number,
                            weft_error_text());
        if (failure) {
            weft_loop_close(&rank->watch);
            stream->descriptor = -1;
        }
    }
}

static void on_request(weft_watch *watch) {
    weft_server_serve(WEFT_CONTAINER(watch, weft_rank, watch));
}

void weft_server_attach(weft_rank *rank, int socket) {
    weft_loop_close(&rank->watch);
    rank->watch = (weft_watch){socket, EPOLLIN, on_request};
    rank->stream.descriptor = socket;
    rank->stream.start = rank->stream.end = 0;
    weft_loop_watch(&rank->watch);
}
