#include "cli/commands/steering/link.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "cli/commands/steering/inspect.h"
#include "fabric/hostlist.h"
#include "launch/install.h"

static const double FINISH_SECONDS = 1, DYING_SECONDS = 0.2;

int weft_relays_add(weft_relay_links *links, const char *host, const char *operand) {
    static uint64_t started;
    if (host)
        WEFT_TRY(weft_check_host(host));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a socket: %m");
    weft_words words = weft_command_on(host, "relay");
    if (operand)
        weft_words_add(&words, weft_copy_text(operand));
    pid_t process;
    int failure = weft_start_program(words.items, environ, (int[]){ends[1], ends[1], -1}, &process);
    weft_words_free(&words);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return failure;
    }
    WEFT_PUSH(*links, (weft_relay_link){.host = host ? weft_copy_text(host) : NULL,
                                        .process = process,
                                        .socket = ends[0],
                                        .number = ++started});
    return WEFT_OK;
}

static void send_output(weft_relay_link *link) {
    if (link->output_sent == link->output.count)
        return;
    ssize_t sent = send(link->socket, link->output.items + link->output_sent,
                        link->output.count - link->output_sent, MSG_NOSIGNAL | MSG_DONTWAIT);
    link->output_sent += (size_t)WEFT_MAX(sent, 0);
}

void weft_relay_send(weft_relay_link *link, const char *text) {
    WEFT_EXTEND(link->output, text, strlen(text) + 1);
    send_output(link);
}

typedef struct {
    weft_relay_link *link;
    weft_relay_listener *listener;
    void *context;
} delivery;

static void take_line(char *line, void *context) {
    const delivery *to = context;
    char *mark = strstr(line, WEFT_RELAY_MARK);
    json_auto_t *event = mark ? weft_parse_answer(mark + strlen(WEFT_RELAY_MARK)) : NULL;
    const char *kind = json_string_value(json_object_get(event, "event"));
    if (!kind)
        return;
    to->link->listed |= !strcmp(kind, "listed");
    if (to->listener)
        to->listener(to->link, event, to->context);
}

static void hang_up(weft_relay_link *link) {
    if (link->socket >= 0)
        close(link->socket);
    link->socket = -1;
}

bool weft_relays_turn(weft_relay_links *links, int milliseconds, weft_relay_listener *listener,
                      void *context) {
    WEFT_SCOPED struct pollfd *polled = WEFT_NEW(struct pollfd, links->count + 1);
    for (size_t i = 0; i < links->count; i++) {
        const weft_relay_link *link = &links->items[i];
        bool sending = link->output_sent < link->output.count;
        polled[i] = (struct pollfd){link->socket, sending ? POLLIN | POLLOUT : POLLIN, 0};
    }
    if (poll(polled, links->count, milliseconds) <= 0)
        return false;
    for (size_t i = 0; i < links->count; i++) {
        weft_relay_link *link = &links->items[i];
        if (polled[i].revents & POLLOUT)
            send_output(link);
        delivery to = {link, listener, context};
        bool readable = polled[i].revents & ~POLLOUT;
        if (!readable || weft_relay_read(link->socket, &link->input, '\n', take_line, &to))
            continue;
        hang_up(link);
        if (listener)
            listener(link, NULL, context);
    }
    return true;
}

static bool reap_by(weft_relay_link *link, uint64_t deadline) {
    while (link->process && !waitpid(link->process, NULL, WNOHANG)) {
        if (!weft_milliseconds_until(deadline))
            return false;
        usleep(500);
    }
    link->process = 0;
    return true;
}

static void ask_to_die(weft_relay_link *link) {
    hang_up(link);
    if (link->process) {
        kill(link->process, SIGTERM);
        kill(link->process, SIGCONT);
    }
}

static void kill_by(weft_relay_link *link, uint64_t deadline) {
    if (reap_by(link, deadline))
        return;
    kill(link->process, SIGKILL);
    reap_by(link, weft_deadline(DYING_SECONDS));
    link->process = 0;
}

void weft_relay_kill(weft_relay_link *link) {
    ask_to_die(link);
    kill_by(link, weft_deadline(DYING_SECONDS));
}

static bool any_finishing(const weft_relay_links *links) {
    for (size_t i = 0; i < links->count; i++) {
        if (links->items[i].socket >= 0 && links->items[i].listed)
            return true;
    }
    return false;
}

// A relay ends when its input does. One that has listed nothing may still be logging in.
void weft_relays_end(weft_relay_links *links) {
    for (size_t i = 0; i < links->count; i++)
        shutdown(links->items[i].socket, SHUT_WR);
    uint64_t deadline = weft_deadline(FINISH_SECONDS);
    while (any_finishing(links) && weft_milliseconds_until(deadline))
        weft_relays_turn(links, weft_milliseconds_until(deadline), NULL, NULL);
    for (size_t i = 0; i < links->count; i++) {
        weft_relay_link *link = &links->items[i];
        if (link->socket >= 0 || !reap_by(link, deadline))
            ask_to_die(link);
    }
    deadline = weft_deadline(DYING_SECONDS);
    for (size_t i = 0; i < links->count; i++) {
        weft_relay_link *link = &links->items[i];
        kill_by(link, deadline);
        free(link->host);
        free(link->input.items);
        free(link->output.items);
    }
    free(links->items);
    *links = (weft_relay_links){0};
}

int weft_relay_failure(const weft_relay_link *link) {
    const char *place = link->host ?: "this host";
    if (link->socket >= 0)
        return weft_fail(WEFT_ERR_OTHER, "the ranks on %s did not answer in time", place);
    return weft_fail(WEFT_ERR_OTHER, "cannot reach %s%s", place,
                     link->host ? "; WEFT_RSH says how to, and Weft needs the same path there"
                                : "");
}
