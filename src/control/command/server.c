#include "control/command/server.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/file.h"
#include "base/list.h"
#include "base/local_socket.h"
#include "base/setting.h"
#include "base/thread.h"
#include "control/command/order.h"
#include "control/command/status.h"
#include "control/policy/rule.h"
#include "control/report/journal.h"
#include "engine/core/helper.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"

enum { MOST_CLIENTS = 256, LONGEST_REQUEST = (WEFT_POLICY_MEBIBYTES << 20) + 8192 };

typedef struct {
    weft_list member;
    int socket;
} client;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the four below
static pthread_cond_t left = PTHREAD_COND_INITIALIZER;
static weft_list clients = WEFT_LIST_EMPTY(clients);
static int client_count;
static bool stopping;

static weft_watch listener = {.descriptor = -1, .events = EPOLLIN};
static int description = -1;
static char *job_name, *rsh; // the program may change its environment at any time
static char *home;           // where the rank started, and so where its proxy is
static time_t started;

static void describe_job(weft_chars *json) {
    weft_json_put(json, "\"id\":\"%016" PRIx64 "\",\"ranks\":%d,\"pid\":%d,\"seconds\":%lld",
                  weft_self.job, weft_self.boot.size, getpid(), (long long)(time(NULL) - started));
    weft_json_text(json, "name", job_name);
    weft_json_text(json, "program", program_invocation_short_name);
    weft_json_text(json, "host", weft_self.host);
    weft_json_text(json, "rsh", rsh);
    if (weft_job_can_move())
        weft_json_text(json, "home", home);
    weft_json_text(json, "version", WEFT_VERSION);
}

static int obey(weft_orders *orders, const char *verb, const char *argument, weft_chars *json) {
    if (!strcmp(verb, "hello"))
        describe_job(json);
    else if (!strcmp(verb, "status"))
        weft_json_rank(json);
    else if (!strcmp(verb, "hosts"))
        return weft_json_hosts(json);
    else
        return weft_orders_give(orders, verb, argument, json);
    return WEFT_OK;
}

// Frees the request.
static bool answer(weft_orders *orders, char *request) {
    WEFT_SCOPED char *verb = strsep(&request, " ");
    weft_chars json = {0};
    weft_json_put(&json, "{\"rank\":%d", weft_self.boot.rank);
    int failure = obey(orders, verb, request ?: "", &json);
    if (failure)
        weft_json_text(&json, "error", weft_error_text());
    weft_json_put(&json, failure == WEFT_ERR_INPUT ? "\"input\":true}\n" : "}\n");
    WEFT_SCOPED char *text = json.items;
    return send(orders->socket, text, json.count, MSG_NOSIGNAL) == (ssize_t)json.count;
}

// It reads no further than the request's end, so that the next one shows on the socket.
char *weft_read_request(int descriptor) {
    weft_chars request = {0};
    while (request.count < LONGEST_REQUEST) {
        char part[4096];
        ssize_t seen = TEMP_FAILURE_RETRY(recv(descriptor, part, sizeof part, MSG_PEEK));
        if (seen <= 0)
            break;
        size_t length = strnlen(part, (size_t)seen);
        bool whole = length < (size_t)seen;
        if (!weft_read_all(descriptor, part, length + whole))
            break;
        WEFT_EXTEND(request, part, length + whole);
        if (whole)
            return request.items;
    }
    free(request.items);
    return NULL;
}

static void dismiss(client *self) {
    weft_list_remove(&self->member);
    client_count--;
    close(self->socket);
    free(self);
    pthread_cond_broadcast(&left);
}

static void *serve(void *argument) {
    client *self = argument;
    weft_orders orders = {.socket = self->socket};
    char *request = weft_copy_text("hello");
    while (request && answer(&orders, request))
        request = weft_read_request(self->socket);
    weft_orders_close(&orders);
    WEFT_HOLD(&lock);
    dismiss(self);
    return NULL;
}

// Those who gave up while this rank was stopped are still in the listener's queue.
static bool has_hung_up(int socket) {
    return poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, 0) > 0;
}

// The new thread inherits the helper's mask, which blocks every signal.
static void admit(int socket) {
    if (stopping || client_count == MOST_CLIENTS || !weft_local_is_owner(socket) ||
        has_hung_up(socket)) {
        close(socket);
        return;
    }
    client *self = WEFT_NEW(client, 1);
    self->socket = socket;
    weft_list_append(&clients, &self->member);
    client_count++;
    pthread_t thread;
    if (weft_thread_create(&thread, serve, self))
        dismiss(self);
    else
        pthread_detach(thread);
}

static void accept_client(weft_watch *watch) {
    pthread_mutex_lock(&lock);
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    bool exhausted = socket < 0 && errno != EAGAIN;
    if (socket >= 0)
        admit(socket);
    pthread_mutex_unlock(&lock);
    if (exhausted) // the client is still there, and would be reported again at once
        poll(NULL, 0, 10);
}

// A rank can do without it: it is then nameless while it is stopped.
static void leave_description(void) {
    weft_chars json = {0};
    weft_json_put(&json, "{\"rank\":%d", weft_self.boot.rank);
    describe_job(&json);
    weft_json_put(&json, "\"started\":%lld", (long long)started);
    int next = (weft_self.boot.rank + 1) % weft_self.boot.size;
    if (!weft_job_can_move() && weft_peer_locate(next) < WEFT_HOST)
        weft_json_host_of(&json, "next", next);
    weft_json_put(&json, "}");
    description = memfd_create(WEFT_DESCRIPTION_FILE, MFD_CLOEXEC);
    weft_write_all(description, json.items, json.count);
    free(json.items);
}

char *weft_remote_shell(void) {
    const char *given = weft_setting("WEFT_RSH", ""),
               *allocation = weft_setting("SLURM_JOB_ID", "");
    if (*given || !*allocation)
        return weft_copy_text(given);
    return weft_format("sh -c 'h=$1; shift; exec srun --overlap --jobid=%ld --mpi=none -N1 -n1 "
                       "--input=0 -w \"$h\" sh -c \"$*\"' sh",
                       strtol(allocation, NULL, 10));
}

int weft_server_start(void) {
    if (!job_name) {
        job_name = weft_copy_text(weft_setting("WEFT_JOB", program_invocation_short_name));
        rsh = weft_remote_shell();
        home = weft_copy_text(weft_self.host);
        started = time(NULL);
    }
    stopping = false;
    leave_description();
    weft_journals_resume();
    weft_local_address address =
        weft_local_name(WEFT_SERVER_NAME, geteuid(), weft_self.job, weft_self.boot.rank);
    listener.descriptor = weft_local_listen(&address, SOCK_NONBLOCK, SOMAXCONN);
    listener.ready = accept_client;
    if (listener.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot make the socket by which this rank is steered: %m");
    return weft_helper_watch(&listener);
}

void weft_server_stop(void) {
    weft_journals_pause();
    WEFT_HOLD(&lock);
    weft_helper_unwatch(&listener);
    close(listener.descriptor);
    listener.descriptor = -1;
    stopping = true;
    close(description);
    description = -1;
    weft_list_each_of (const client, each, &clients, member)
        shutdown(each->socket, SHUT_RDWR);
    while (client_count)
        pthread_cond_wait(&left, &lock);
}
