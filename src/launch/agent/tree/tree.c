#include "launch/agent/tree/tree.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting.h"
#include "launch/agent/agent.h"
#include "launch/agent/loop.h"
#include "launch/agent/pmi/barrier.h"
#include "launch/agent/pmi/keys.h"
#include "launch/agent/tree/contact.h"
#include "launch/agent/tree/setup.h"
#include "modules/transport/net/pulse.h"

enum { HEADER = offsetof(weft_tree_message, payload), CHUNK = 64 << 10 };
enum { BEATS = 6, MOST_PROBES = 127, LONGEST_PROBE_SECONDS = 3600 };
enum { NOT_JOINED = -1 };

typedef struct {
    weft_watch watch;
    weft_list node; // among the children
    int agent;      // a child's number
    int applicant;  // that of one which waits to join, or NOT_JOINED
    weft_chars arrived, unsent;
    size_t sent; // of `unsent`
    bool parting;
    uint32_t segments; // for its pulse
    int silent_beats;
} branch;

static branch *parent;
static weft_list children = WEFT_LIST_EMPTY(children);
static WEFT_ARRAY(branch *) routes; // by agent: the child that leads to it, or NULL
static double silence_seconds = 30;

static void on_branch(weft_watch *watch);
static void take_pulses(void);
static weft_alarm beat = {.ring = take_pulses};

// A connection that has failed is found out by its next read.
static void flush(branch *self) {
    size_t left = self->unsent.count - self->sent;
    ssize_t sent =
        send(self->watch.descriptor, self->unsent.items + self->sent, left, MSG_NOSIGNAL);
    if (sent >= 0)
        self->sent += (size_t)sent;
    else if (errno != EAGAIN)
        self->sent += left;

    left = self->unsent.count - self->sent;
    if (self->sent >= left) {
        memmove(self->unsent.items, self->unsent.items + self->sent, left);
        self->unsent.count = left;
        self->sent = 0;
    }
    uint32_t events = left ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (events != self->watch.events) {
        self->watch.events = events;
        weft_loop_watch(&self->watch);
    }
}

// A value that is put need not be seen before the next barrier, and so waits for other messages.
static void send_on(branch *self, const weft_tree_message *message) {
    WEFT_EXTEND(self->unsent, message, HEADER);
    WEFT_EXTEND(self->unsent, message->payload, message->bytes);
    bool is_full = self->watch.events & EPOLLOUT;
    if (!is_full && message->kind != WEFT_TREE_PUT)
        flush(self);
}

// The kernels keep an idle connection talking, so an agent that is only stopped is not given up.
static void keep_alive(const branch *self) {
    int seconds = (int)WEFT_MIN(WEFT_MAX(silence_seconds / BEATS, 1), LONGEST_PROBE_SECONDS);
    const int options[][3] = {{SOL_SOCKET, SO_KEEPALIVE, silence_seconds > 0},
                              {IPPROTO_TCP, TCP_KEEPIDLE, seconds},
                              {IPPROTO_TCP, TCP_KEEPINTVL, seconds},
                              {IPPROTO_TCP, TCP_KEEPCNT, MOST_PROBES}};
    for (size_t i = 0; i < WEFT_COUNT(options); i++)
        setsockopt(self->watch.descriptor, options[i][0], options[i][1], &options[i][2],
                   sizeof(int));
}

static branch *open_branch(int socket) {
    branch *made = weft_alloc(sizeof *made);
    *made = (branch){
        .watch = {socket, EPOLLIN, on_branch}, .agent = NOT_JOINED, .applicant = NOT_JOINED};
    weft_list_init(&made->node);
    weft_loop_watch(&made->watch);
    keep_alive(made);
    return made;
}

static void close_branch(branch *self) {
    for (size_t agent = 0; agent < routes.count; agent++) {
        if (routes.items[agent] == self)
            routes.items[agent] = NULL;
    }
    if (self == parent)
        parent = NULL;
    weft_list_remove(&self->node);
    weft_loop_close(&self->watch);
    free(self->arrived.items);
    free(self->unsent.items);
    free(self);
}

static void lose(branch *self, const char *how) {
    bool was_parent = self == parent;
    int agent = self->agent;
    close_branch(self);
    if (was_parent)
        weft_agent_finish(WEFT_FINISH_NOW);
    else if (agent != NOT_JOINED)
        weft_tree_up((weft_tree_message){WEFT_REPORT_LOST, .number = agent, WEFT_WITH_TEXT(how)});
}

static void take_pulse(branch *self) {
    if (weft_socket_has_pulse(self->watch.descriptor, &self->segments))
        self->silent_beats = 0;
    else
        self->silent_beats++;
    if (self->silent_beats < BEATS - 1)
        return;
    WEFT_SCOPED char *how =
        weft_format("the host has not answered within %g s (WEFT_TIMEOUT)", silence_seconds);
    lose(self, how);
}

static void take_pulses(void) {
    weft_alarm_set(&beat, silence_seconds / BEATS);
    if (parent)
        take_pulse(parent);
    weft_list_each_of (branch, child, &children, node)
        take_pulse(child);
}

int weft_tree_watch_neighbours(void) {
    enum { SHORTEST = 3 };
    const char *given = weft_setup_variable("WEFT_TIMEOUT");
    if (given && (weft_parse_number(given, &silence_seconds) ||
                  (silence_seconds > 0 && silence_seconds < SHORTEST)))
        return weft_fail(WEFT_ERR_INPUT,
                         "WEFT_TIMEOUT: give %d seconds or more, or 0 to wait for ever", SHORTEST);
    if (parent)
        keep_alive(parent);
    if (silence_seconds > 0)
        weft_alarm_set(&beat, silence_seconds / BEATS);
    return WEFT_OK;
}

static branch *route_to(int agent) {
    return (size_t)agent < routes.count ? routes.items[agent] : NULL;
}

static void add_route(int agent, branch *child) {
    while (routes.count <= (size_t)agent)
        WEFT_PUSH(routes, NULL);
    routes.items[agent] = child;
}

static void pass_up(const weft_tree_message *message) {
    if (weft_agent.root)
        weft_agent.root->hear(message);
    else if (parent)
        send_on(parent, message);
}

void weft_tree_up(weft_tree_message message) {
    message.agent = weft_agent.number;
    pass_up(&message);
}

void weft_tree_tell_child(int child, weft_tree_message message) {
    if (route_to(child))
        send_on(route_to(child), &message);
}

void weft_tree_down(weft_tree_message order) {
    if (order.kind == WEFT_ORDER_START)
        weft_barrier_expect(order.number);
    if (order.agent == WEFT_ALL_AGENTS) {
        weft_list_each_of (branch, child, &children, node) {
            if (child->agent != NOT_JOINED)
                send_on(child, &order);
        }
    } else if (order.agent != weft_agent.number) {
        weft_tree_tell_child(order.agent, order);
        return;
    }
    weft_agent_obey(&order);
}

static void welcome(branch *child, int agent) {
    const weft_addresses *elsewhere = NULL;
    if (weft_agent.finish || (weft_agent.root && !weft_agent.root->admit(agent, &elsewhere))) {
        child->parting = true;
    } else if (elsewhere) {
        send_on(child, &(weft_tree_message){WEFT_TREE_REDIRECT, .bytes = sizeof *elsewhere,
                                            .payload = (const char *)elsewhere});
    } else {
        child->agent = agent;
        add_route(agent, child);
        send_on(child, &(weft_tree_message){WEFT_TREE_SETUP, WEFT_WITH_PACKED(weft_setup)});
    }
}

// False if the agent must wait.
static bool try_to_welcome(branch *child, int agent) {
    bool must_wait = weft_agent.root && !weft_agent.root->has_place_for(agent);
    child->applicant = must_wait ? agent : NOT_JOINED;
    if (!must_wait)
        welcome(child, agent);
    return !must_wait;
}

void weft_tree_admit_waiting(void) {
    weft_list_each_of (branch, child, &children, node) {
        if (child->applicant != NOT_JOINED && !try_to_welcome(child, child->applicant))
            return;
    }
}

static void hear_child(branch *child, const weft_tree_message *message) {
    switch (message->kind) {
    case WEFT_TREE_JOIN:
        try_to_welcome(child, message->agent);
        break;
    case WEFT_TREE_PUT:
    case WEFT_TREE_GET:
        weft_keys_hear(message);
        break;
    case WEFT_TREE_ENTERED:
        weft_barrier_add(message->number);
        break;
    case WEFT_TREE_DONE:
        child->parting = true;
        break;
    case WEFT_REPORT_READY:
        add_route(message->agent, child);
        pass_up(message);
        break;
    default:
        pass_up(message);
    }
}

static void change_parent(const weft_tree_message *redirect) {
    weft_addresses address;
    memcpy(&address, redirect->payload, sizeof address);
    parent->parting = true;
    shutdown(parent->watch.descriptor, SHUT_RDWR);
    int failure = weft_tree_join(&address);
    if (failure)
        weft_agent_give_up(failure);
}

static void hear_parent(const weft_tree_message *message) {
    if (message->kind == WEFT_TREE_REDIRECT)
        change_parent(message);
    else if (message->kind == WEFT_TREE_SETUP)
        weft_agent_set_up(message);
    else if (message->kind == WEFT_TREE_VALUE)
        weft_keys_hear(message);
    else
        weft_tree_down(*message);
}

static void take_messages(branch *self) {
    size_t taken = 0;
    while (!self->parting && self->arrived.count - taken >= HEADER) {
        weft_tree_message message;
        memcpy(&message, self->arrived.items + taken, HEADER);
        if (self->arrived.count - taken - HEADER < message.bytes)
            break;
        message.payload = self->arrived.items + taken + HEADER;
        taken += HEADER + message.bytes;
        if (self == parent)
            hear_parent(&message);
        else
            hear_child(self, &message);
    }
    self->arrived.count -= taken;
    memmove(self->arrived.items, self->arrived.items + taken, self->arrived.count);
}

static void on_branch(weft_watch *watch) {
    static char chunk[CHUNK];
    branch *self = WEFT_CONTAINER(watch, branch, watch);
    if (self->unsent.count)
        flush(self);
    ssize_t got = recv(watch->descriptor, chunk, sizeof chunk, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0) {
        bool closed = got == 0 || errno == ECONNRESET;
        lose(self, closed ? "it was killed, or has crashed" : strerror(errno));
        return;
    }
    WEFT_EXTEND(self->arrived, chunk, (size_t)got);
    take_messages(self);
    if (self->parting)
        close_branch(self);
}

int weft_tree_join(const weft_addresses *address) {
    int socket;
    WEFT_TRY(weft_contact_dial(address, &socket));
    parent = open_branch(socket);
    weft_tree_up((weft_tree_message){.kind = WEFT_TREE_JOIN});
    return WEFT_OK;
}

static void add_child(int socket) {
    weft_list_append(&children, &open_branch(socket)->node);
}

int weft_tree_listen(void) {
    return weft_contact_listen(add_child);
}

bool weft_tree_has_parent(void) {
    return parent != NULL;
}

bool weft_tree_has_children(void) {
    weft_list_each_of (branch, child, &children, node) {
        if (child->agent != NOT_JOINED)
            return true;
    }
    return false;
}
