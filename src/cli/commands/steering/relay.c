#include "cli/commands/steering/relay.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/local_socket.h"
#include "cli/command.h"
#include "cli/commands/steering/inspect.h"
#include "control/command/server.h"

enum { LOOK_MS = 100 }; // between looks at the ranks

typedef struct {
    uint64_t job;
    int rank;
    int socket;    // or -1: its queue of callers is full, or it has gone
    pid_t process; // or 0
    bool gone;

    size_t next_request, bytes_sent; // of that request
    int answers_due;
    weft_chars input; // the start of an answer

    // Since its last answer. A traced process is often stopped for a moment, so one look is not
    // enough.
    int looks, looks_stopped;
    bool said_stopped;
} connection;

typedef struct {
    int rank; // that it is for
    char *text;
    size_t bytes; // with its NUL
} request;

static WEFT_ARRAY(connection) connections;
static WEFT_ARRAY(request) requests;

// `members` is JSON text, which begins with a comma unless it is empty.
static void put_event(const char *event, const connection *about, const char *members,
                      const char *value) {
    printf("\n" WEFT_RELAY_MARK "{\"event\":\"%s\"", event);
    if (about)
        printf(",\"job\":\"%016" PRIx64 "\",\"rank\":%d", about->job, about->rank);
    printf("%s%s}\n", members, value);
}

static void put_description(const char *event, const connection *about) {
    json_auto_t *description = weft_process_description(about->process) ?: json_null();
    WEFT_SCOPED char *text = json_dumps(description, JSON_COMPACT | JSON_ENCODE_ANY);
    WEFT_SCOPED char *members =
        weft_format(",\"stopped\":%s,\"description\":", about->said_stopped ? "true" : "false");
    put_event(event, about, members, text);
}

// Finding ranks.

static void note_listener(const char *rest, ino_t inode, void *context) {
    (void)inode, (void)context;
    char *end;
    uint64_t job = strtoull(rest, &end, 16);
    if (*end == '/')
        WEFT_PUSH(connections, (connection){.job = job,
                                            .rank = (int)strtol(end + 1, NULL, 10),
                                            .socket = -1,
                                            .answers_due = 1});
}

static int compare_connections(const void *left, const void *right) {
    const connection *a = left, *b = right;
    if (a->job != b->job)
        return (a->job > b->job) - (a->job < b->job);
    return (a->rank > b->rank) - (a->rank < b->rank);
}

// Anyone can give a socket any name, so its owner is checked. False if there is no use in trying
// again.
static bool try_to_connect(connection *next) {
    weft_local_address address =
        weft_local_name(WEFT_SERVER_NAME, geteuid(), next->job, next->rank);
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool connected = !weft_local_connect(made, &address);
    bool queue_full = !connected && errno == EAGAIN;
    if (!connected || !weft_local_is_owner(made)) {
        close(made);
        return queue_full;
    }
    struct ucred other = {0};
    getsockopt(made, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    next->socket = made;
    next->process = other.pid;
    return true;
}

// With no job: every rank, and the proxies of jobs that have none here. Proxies sort last.
static bool is_wanted(const connection *next, const connection *last, const char *job) {
    bool same_job = last && last->job == next->job;
    bool is_proxy = next->rank == WEFT_SERVER_OF_PROXY;
    if (same_job && last->rank == next->rank)
        return false;
    if (!job)
        return !is_proxy || !same_job;
    bool wants_proxy = !strncmp(job, WEFT_RELAY_PROXY, strlen(WEFT_RELAY_PROXY));
    const char *id = wants_proxy ? job + strlen(WEFT_RELAY_PROXY) : job;
    return next->job == strtoull(id, NULL, 16) && is_proxy == wants_proxy;
}

static int connect_to_ranks(const char *job) {
    WEFT_SCOPED char *prefix = weft_format(WEFT_SERVER_PREFIX, geteuid());
    WEFT_TRY(weft_sockets_each(prefix, note_listener, NULL));
    if (connections.count)
        qsort(connections.items, connections.count, sizeof(connection), compare_connections);
    size_t kept = 0;
    for (size_t i = 0; i < connections.count; i++) {
        connection next = connections.items[i];
        const connection *last = kept ? &connections.items[kept - 1] : NULL;
        if (is_wanted(&next, last, job) && try_to_connect(&next)) {
            connections.items[kept++] = next;
            put_event("found", &next, "", "");
        }
    }
    connections.count = kept;
    put_event("listed", NULL, "", "");
    return WEFT_OK;
}

// Passing requests and answers.

static bool is_for(const request *one, const connection *each) {
    return one->rank == WEFT_EVERY_RANK || one->rank == each->rank;
}

static void lose(connection *each) {
    if (each->socket >= 0)
        close(each->socket);
    each->socket = -1;
    each->gone = true;
    put_description("gone", each);
}

// Says whether anything is left to send.
static bool send_requests(connection *each) {
    for (; each->socket >= 0 && each->next_request < requests.count; each->next_request++) {
        const request *next = &requests.items[each->next_request];
        while (is_for(next, each) && each->bytes_sent < next->bytes) {
            ssize_t sent = send(each->socket, next->text + each->bytes_sent,
                                next->bytes - each->bytes_sent, MSG_NOSIGNAL);
            if (sent < 0)
                return true;
            each->bytes_sent += (size_t)sent;
        }
        each->bytes_sent = 0;
    }
    return false;
}

static void pass_answer(char *answer, void *context) {
    connection *each = context;
    put_event("answer", each, ",\"answer\":", answer);
    each->answers_due--;
    each->looks = each->looks_stopped = 0;
    each->said_stopped = false;
}

static void add_request(char *text, void *unused) {
    (void)unused;
    char *rest;
    int rank = (int)strtol(text, &rest, 10);
    rest += *rest == ' ';
    request made = {rank, weft_copy_text(rest), strlen(rest) + 1};
    WEFT_PUSH(requests, made);
    for (size_t i = 0; i < connections.count; i++)
        connections.items[i].answers_due += is_for(&made, &connections.items[i]);
}

static void search_processes(char *name, void *unused) {
    (void)unused;
    put_event("searched", NULL, ",\"running\":", weft_job_has_process(name) ? "true" : "false");
}

static void look_at(connection *each) {
    if (each->gone)
        return;
    if (each->socket < 0 && !try_to_connect(each)) {
        lose(each);
        return;
    }
    each->looks_stopped = weft_process_is_stopped(each->process) ? each->looks_stopped + 1 : 0;
    bool stopped = each->looks_stopped >= 2;
    bool is_late = each->answers_due > 0 && ++each->looks == 2;
    bool is_news = is_late || stopped != each->said_stopped;
    each->said_stopped = stopped;
    if (is_news)
        put_description("silent", each);
}

bool weft_relay_read(int descriptor, weft_chars *input, char end, weft_relay_taker *take,
                     void *context) {
    char part[1 << 16];
    ssize_t got = read(descriptor, part, sizeof part);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    for (char *at = part, *stop = part + got; at < stop;) {
        char *found = memchr(at, end, (size_t)(stop - at));
        WEFT_EXTEND(*input, at, (size_t)((found ?: stop) - at));
        if (!found)
            break;
        WEFT_PUSH(*input, '\0');
        input->count = 0;
        take(input->items, context);
        at = found + 1;
    }
    return true;
}

// Until the input ends.
static void serve(weft_relay_taker *take_request) {
    size_t count = connections.count;
    WEFT_SCOPED struct pollfd *polled = WEFT_NEW(struct pollfd, count + 1);
    weft_chars input = {0};
    uint64_t next_look = weft_deadline(LOOK_MS / 1e3);
    for (bool open = true; open && !fflush(stdout);) {
        for (size_t i = 0; i < count; i++) {
            connection *each = &connections.items[i];
            short events = send_requests(each) ? POLLIN | POLLOUT : POLLIN;
            polled[i] = (struct pollfd){each->socket, events, 0};
        }
        polled[count] = (struct pollfd){STDIN_FILENO, POLLIN, 0};
        poll(polled, count + 1, weft_milliseconds_until(next_look));
        bool looking = !weft_milliseconds_until(next_look);
        for (size_t i = 0; i < count; i++) {
            connection *each = &connections.items[i];
            bool readable = polled[i].revents & ~POLLOUT;
            if (readable && !weft_relay_read(each->socket, &each->input, '\n', pass_answer, each))
                lose(each);
            if (looking)
                look_at(each);
        }
        if (looking)
            next_look = weft_deadline(LOOK_MS / 1e3);
        if (polled[count].revents)
            open = weft_relay_read(STDIN_FILENO, &input, '\0', take_request, NULL);
    }
    free(input.items);
}

static int relay(const weft_arguments *arguments, json_t *result) {
    (void)result;
    const char *job = arguments->operands[0];
    // The terminal's interrupt is for the command, which still needs the ranks to learn its
    // outcome.
    signal(SIGINT, SIG_IGN);
    weft_allow_descriptors();
    WEFT_TRY(connect_to_ranks(job));
    serve(job ? add_request : search_processes);
    return WEFT_OK;
}

const weft_command weft_command_relay = {
    .name = "relay",
    .operands = "[ID]",
    .summary = "Serve ps, status and set on a job's host; they start it themselves",
    .internal = true,
    .run = relay,
};
