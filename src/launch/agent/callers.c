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
#include "launch/agent/ranks.h"
#include "launch/agent/server.h"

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
        weft_agent_answer(caller, WEFT_OK);
        rank->claimant = weft_socket_peer(caller);
        weft_server_attach(rank, caller);
        return;
    }
    if (rank)
        weft_agent_answer(caller, weft_fail(WEFT_ERR_RANK, "another process is rank %d", number));
    close(caller);
}

static void on_request(weft_watch *watch) {
    int caller = watch->descriptor;
    weft_loop_unwatch(watch);
    free(watch);
    weft_agent_request request;
    if (recv(caller, &request, sizeof request, 0) == sizeof request)
        take_claim(caller, request.rank);
    else
        close(caller);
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
