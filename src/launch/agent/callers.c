#include "launch/agent/callers.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/local_socket.h"
#include "boot/agent.h"
#include "launch/agent/agent.h"
#include "launch/agent/loop.h"
#include "launch/agent/output.h"
#include "launch/agent/pmi/server.h"
#include "launch/agent/ranks.h"
#include "launch/agent/tree/tree.h"

// A call whose answer is to come from mpiexec.
typedef struct {
    weft_watch watch;
    weft_list node;
    int number;
} held_call;

static weft_list held_calls = WEFT_LIST_EMPTY(held_calls);

// What a claimant has forked may keep its socket open.
static bool is_taken(weft_rank *rank) {
    weft_server_serve(rank);
    if (rank->stream.descriptor < 0)
        return false;
    if (rank->claimant)
        return kill(rank->claimant, 0) == 0 || errno != ESRCH;
    return rank->initialized && !rank->finalized;
}

static void take_claim(int caller, int number) {
    weft_rank *rank = weft_ranks_find(number);
    if (rank && !is_taken(rank)) {
        weft_agent_answer(caller, WEFT_OK, "");
        rank->claimant = weft_socket_peer(caller);
        weft_server_attach(rank, caller);
        return;
    }
    if (rank)
        weft_agent_answer(caller, WEFT_ERR_RANK, "another process is the rank");
    close(caller);
}

static void release(held_call *call) {
    weft_loop_close(&call->watch);
    weft_list_remove(&call->node);
    free(call);
}

static void on_hang_up(weft_watch *watch) {
    held_call *call = WEFT_CONTAINER(watch, held_call, watch);
    int number = call->number;
    release(call);
    weft_tree_up((weft_tree_message){WEFT_REPORT_HUNG_UP, .number = number});
}

// Gives the call's number.
static int hold(int caller) {
    static int count;
    held_call *call = weft_alloc(sizeof *call);
    *call = (held_call){.watch = {caller, EPOLLRDHUP, on_hang_up}, .number = ++count};
    weft_list_append(&held_calls, &call->node);
    weft_loop_watch(&call->watch);
    return call->number;
}

void weft_callers_answer(const weft_tree_message *order) {
    weft_list_each_of (held_call, call, &held_calls, node) {
        if (call->number != order->number)
            continue;
        weft_agent_answer(call->watch.descriptor, order->flags, order->payload);
        release(call);
    }
}

static void ask_for_shim(int caller, const weft_agent_request *request, const char *invitation,
                         size_t bytes) {
    WEFT_SCOPED weft_chars packed = {0};
    weft_pack_text(&packed, request->host);
    WEFT_EXTEND(packed, invitation, bytes);
    weft_tree_up((weft_tree_message){WEFT_REPORT_ADOPT, .rank = request->rank,
                                     .number = hold(caller), WEFT_WITH_PACKED(packed)});
}

static void take_news(int caller, const weft_agent_request *request) {
    if (request->kind == WEFT_AGENT_EXITED)
        weft_ranks_report_exit(request->rank, request->status, request->flags);
    else if (request->kind == WEFT_AGENT_ABORTED)
        weft_tree_up((weft_tree_message){WEFT_REPORT_ABORTED, .rank = request->rank,
                                         .number = request->status});
    else
        weft_tree_up((weft_tree_message){WEFT_REPORT_ARRIVED, .rank = request->rank});
    weft_agent_answer(caller, WEFT_OK, "");
    close(caller);
}

static void on_request(weft_watch *watch) {
    int caller = watch->descriptor;
    weft_loop_unwatch(watch);
    free(watch);
    struct {
        weft_agent_request request;
        char invitation[WEFT_LONGEST_INVITATION];
    } heard;
    const weft_agent_request *request = &heard.request;
    ssize_t beyond = recv(caller, &heard, sizeof heard, 0) - (ssize_t)sizeof *request;
    if (beyond < 0) {
        close(caller);
    } else if (request->kind == WEFT_AGENT_CLAIM) {
        take_claim(caller, request->rank);
    } else if (request->kind == WEFT_AGENT_ADOPT) {
        ask_for_shim(caller, request, heard.invitation, (size_t)beyond);
    } else if (request->kind == WEFT_AGENT_FLUSH) {
        weft_output_drain(request->rank);
        weft_tree_up((weft_tree_message){WEFT_REPORT_FLUSHED, .number = hold(caller)});
    } else {
        take_news(caller, request);
    }
}

static void on_caller(weft_watch *listener) {
    int caller = accept4(listener->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (caller < 0)
        return;
    if (!weft_local_is_owner(caller)) {
        close(caller);
        return;
    }
    weft_watch *watch = weft_alloc(sizeof *watch);
    *watch = (weft_watch){caller, EPOLLIN, on_request};
    weft_loop_watch(watch);
}

int weft_callers_listen(void) {
    static weft_watch listener = {.events = EPOLLIN, .ready = on_caller};
    weft_local_address address = weft_agent_address(weft_agent.id);
    listener.descriptor = weft_local_listen(&address, SOCK_NONBLOCK, SOMAXCONN);
    if (listener.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make the ranks' socket: %m");
    weft_loop_watch(&listener);
    return WEFT_OK;
}
