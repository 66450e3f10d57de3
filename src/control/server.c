#include "control/server.h"

#include "base/file.h"
#include "base/local_socket.h"
#include "base/setting.h"
#include "base/thread.h"
#include "control/migration.h"
#include "control/visitor.h"
#include "engine/helper.h"

enum { VISITORS = 32, LONGEST_REQUEST = (WEFT_POLICY_MEBIBYTES << 20) + 8192 };

typedef struct {
    int socket;
    weft_orders *orders; // NULL until it changes something
    bool claimed;
} visitor;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the four below
static pthread_cond_t left = PTHREAD_COND_INITIALIZER;
static visitor *visitors[VISITORS];
static int visitor_count;
static bool stopping;

// One visitor changes the job at a time, so that all ranks see changes in one order.
static pthread_mutex_t claim = PTHREAD_MUTEX_INITIALIZER;

static weft_watch door = {.descriptor = -1, .events = EPOLLIN};
static char *job_name, *rsh; // the program may change its environment at any time
static time_t started;

static void describe_job(weft_chars *json) {
    weft_json_put(json, "\"id\":\"%016" PRIx64 "\",\"ranks\":%d,\"pid\":%d,\"seconds\":%lld",
                  weft_self.job, weft_self.boot.size, getpid(), (long long)(time(NULL) - started));
    weft_json_text(json, "name", job_name);
    weft_json_text(json, "program", program_invocation_short_name);
    weft_json_text(json, "host", weft_self.host);
    weft_json_text(json, "rsh", rsh);
    if (weft_self.boot.movable)
        weft_json_text(json, "home", weft_migration_home);
    weft_json_text(json, "version", WEFT_VERSION);
}

static int obey(visitor *self, const char *verb, const char *argument, weft_chars *json) {
    if (!strcmp(verb, "hello")) {
        describe_job(json);
    } else if (!strcmp(verb, "status")) {
        weft_json_rank(json);
    } else if (!strcmp(verb, "hosts")) {
        if (strtol(argument, NULL, 10) == weft_self.boot.rank)
            return weft_json_hosts(json);
    } else if (!strcmp(verb, "claim")) {
        if (!weft_self.boot.rank && !self->claimed)
            self->claimed = !pthread_mutex_lock(&claim);
    } else {
        return weft_orders_give(&self->orders, verb, argument, self->socket);
    }
    return WEFT_OK;
}

// Frees the request.
static bool answer(visitor *self, char *request) {
    WEFT_SCOPED char *verb = strsep(&request, " ");
    weft_chars json = {0};
    weft_json_put(&json, "{\"rank\":%d", weft_self.boot.rank);
    int failure = obey(self, verb, request ?: "", &json);
    if (failure)
        weft_json_text(&json, "error", weft_error_text());
    weft_json_put(&json, failure == WEFT_ERR_INPUT ? "\"input\":true}\n" : "}\n");
    WEFT_SCOPED char *text = json.items;
    return send(self->socket, text, json.count, MSG_NOSIGNAL) == (ssize_t)json.count;
}

// A visitor sends nothing more until it has its answer.
char *weft_read_request(int descriptor) {
    return weft_read_until(descriptor, '\0', LONGEST_REQUEST, -1, 0);
}

static void dismiss(visitor *self) {
    for (int i = 0; i < visitor_count; i++) {
        if (visitors[i] == self)
            visitors[i] = visitors[--visitor_count];
    }
    close(self->socket);
    free(self);
    pthread_cond_broadcast(&left);
}

static void *attend(void *argument) {
    visitor *self = argument;
    char *request = weft_copy_text("hello");
    while (request && answer(self, request))
        request = weft_read_request(self->socket);
    weft_orders_abandon(self->orders);
    if (self->claimed)
        pthread_mutex_unlock(&claim);
    pthread_mutex_lock(&lock);
    dismiss(self);
    pthread_mutex_unlock(&lock);
    return NULL;
}

// The new thread inherits the helper's mask, which blocks every signal.
static void admit(weft_watch *watch) {
    pthread_mutex_lock(&lock);
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    bool exhausted = socket < 0 && errno != EAGAIN;
    if (socket >= 0 && !stopping && visitor_count < VISITORS && weft_local_is_owner(socket)) {
        visitor *self = visitors[visitor_count++] = WEFT_NEW(visitor, 1);
        self->socket = socket;
        pthread_t thread;
        if (weft_thread_create(&thread, attend, self))
            dismiss(self);
        else
            pthread_detach(thread);
    } else if (socket >= 0) {
        close(socket);
    }
    pthread_mutex_unlock(&lock);
    if (exhausted) // the visitor is still there, and would be reported again at once
        poll(NULL, 0, 10);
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
        started = time(NULL);
    }
    stopping = false;
    weft_local_address address =
        weft_local_name(WEFT_SERVER_NAME, geteuid(), weft_self.job, weft_self.boot.rank);
    door.descriptor = weft_local_listen(&address, SOCK_NONBLOCK, VISITORS);
    door.ready = admit;
    if (door.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot make the socket by which this rank is steered: %m");
    return weft_helper_watch(&door);
}

void weft_server_stop(void) {
    WEFT_HOLD(&lock);
    weft_helper_unwatch(&door);
    close(door.descriptor);
    door.descriptor = -1;
    stopping = true;
    for (int i = 0; i < visitor_count; i++)
        shutdown(visitors[i]->socket, SHUT_RDWR);
    while (visitor_count)
        pthread_cond_wait(&left, &lock);
}
