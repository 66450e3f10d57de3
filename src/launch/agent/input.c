#include "launch/agent/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "launch/agent/agent.h"
#include "launch/agent/guard.h"
#include "launch/agent/loop.h"
#include "launch/agent/tree/tree.h"

enum { PIECE = 64 << 10 };

static weft_watch source; // in the root
static int readers_agent;

static weft_watch sink = {.descriptor = -1};
static weft_chars piece;
static size_t written;

// If the rank has closed its input, no more is asked for.
static void on_sink(weft_watch *watch) {
    ssize_t taken = write(watch->descriptor, piece.items + written, piece.count - written);
    if (taken < 0 && errno != EAGAIN)
        weft_loop_close(watch);
    written += (size_t)WEFT_MAX(taken, 0);
    if (written < piece.count)
        return;
    weft_loop_unwatch(watch);
    weft_tree_up((weft_tree_message){.kind = WEFT_REPORT_INPUT_TAKEN});
}

int weft_input_open(void) {
    if (weft_agent.root)
        return weft_guard.input;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    sink = (weft_watch){ends[1], EPOLLOUT, on_sink};
    return ends[0];
}

void weft_input_feed(const weft_tree_message *order) {
    if (!order->bytes || sink.descriptor < 0) {
        weft_loop_close(&sink);
        return;
    }
    piece.count = 0;
    written = 0;
    WEFT_EXTEND(piece, order->payload, order->bytes);
    weft_loop_watch(&sink);
}

static void on_source(weft_watch *watch) {
    static char bytes[PIECE];
    ssize_t got = read(watch->descriptor, bytes, sizeof bytes);
    weft_loop_unwatch(watch);
    weft_tree_down((weft_tree_message){WEFT_ORDER_INPUT, readers_agent, .payload = bytes,
                                       .bytes = (uint32_t)WEFT_MAX(got, 0)});
}

// The input may be a file, which cannot be waited for, or a pipe that another process empties
// first. So it comes through a thread, and a pipe of the root's own.
int weft_input_send_to(int agent) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot pass on the input: %m");
    weft_copy_input(weft_guard.input, ends[1]);
    source = (weft_watch){ends[0], EPOLLIN, on_source};
    readers_agent = agent;
    weft_input_send_more();
    return WEFT_OK;
}

void weft_input_send_more(void) {
    weft_loop_watch(&source);
}
