#include "launch/agent/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "launch/agent/loop.h"
#include "launch/agent/tree/tree.h"
#include "modules/transport/net/net.h"

enum { CHUNK = 64 << 10, WINDOW = 256 << 10 };

typedef struct {
    weft_watch watch;
    weft_list node;
    int rank, stream;
} outlet;

static weft_list outlets = WEFT_LIST_EMPTY(outlets);
static weft_watch any_outlet; // an epoll set of them, which the loop watches while there is credit
static int64_t credit = WINDOW;
static int broken_streams;

static void add_credit(int64_t bytes) {
    bool had_any = credit > 0;
    credit += bytes;
    if (had_any && credit <= 0)
        weft_loop_unwatch(&any_outlet);
    else if (!had_any && credit > 0)
        weft_loop_watch(&any_outlet);
}

// Sends one chunk, and says how long it was. At the pipe's end, it frees the outlet and gives 0.
static ssize_t pass_on(outlet *self) {
    static char chunk[CHUNK];
    // Closing the pipe of a stream whose reader has gone passes the broken pipe on to the rank.
    bool is_broken = broken_streams & 1 << self->stream;
    ssize_t got = is_broken ? 0 : read(self->watch.descriptor, chunk, sizeof chunk);
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (got <= 0) {
        epoll_ctl(any_outlet.descriptor, EPOLL_CTL_DEL, self->watch.descriptor, NULL);
        close(self->watch.descriptor);
        weft_list_remove(&self->node);
        free(self);
        return 0;
    }
    add_credit(-got);
    weft_tree_up((weft_tree_message){WEFT_REPORT_OUTPUT, .rank = self->rank, .number = self->stream,
                                     .bytes = (uint32_t)got, .payload = chunk});
    return got;
}

static void on_outlet(weft_watch *watch) {
    pass_on(WEFT_CONTAINER(watch, outlet, watch));
}

static void on_any_outlet(weft_watch *watch) {
    weft_watches_serve(watch->descriptor);
}

int weft_output_prepare(void) {
    any_outlet = (weft_watch){epoll_create1(EPOLL_CLOEXEC), EPOLLIN, on_any_outlet};
    if (any_outlet.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    weft_loop_watch(&any_outlet);
    return WEFT_OK;
}

void weft_output_add(int source, int rank, int stream) {
    outlet *added = weft_alloc(sizeof *added);
    *added = (outlet){.watch = {source, EPOLLIN, on_outlet}, .rank = rank, .stream = stream};
    fcntl(source, F_SETFL, O_NONBLOCK);
    weft_list_append(&outlets, &added->node);
    weft_watches_add(any_outlet.descriptor, &added->watch);
}

void weft_output_take_credit(const weft_tree_message *order) {
    broken_streams = order->flags;
    add_credit(order->number);
}

static bool is_of(const outlet *self, int rank) {
    return rank == WEFT_EVERY_RANK || self->rank == rank;
}

// A writer that is still there could keep this going for ever. One read more finds the pipe's end.
static void drain(outlet *self) {
    int unread = 0;
    ioctl(self->watch.descriptor, FIONREAD, &unread);
    for (ssize_t got = 1; got > 0 && unread >= 0; unread -= (int)got)
        got = pass_on(self);
}

void weft_output_drain(int rank) {
    weft_list_each_of (outlet, each, &outlets, node) {
        if (is_of(each, rank))
            drain(each);
    }
}

bool weft_output_is_open(int rank) {
    weft_list_each_of (outlet, each, &outlets, node) {
        if (is_of(each, rank))
            return true;
    }
    return false;
}
