// To `weft`, the first proxy looks like one more rank (control/command/server.h). Its one request
// is a JSON object with "ranks", "host", "force", "timeout" and a random "ticket". The answer has
// the move's figures, or a "failure".
//
// A move is called off if its client hangs up before the commit. A client that was interrupted or
// cut off comes back with the same ticket and "call_off", to learn which came first.

#include <inttypes.h>
#include <jansson.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/local_socket.h"
#include "boot/proxy.h"
#include "control/command/server.h"
#include "engine/core/identity.h"
#include "launch/install.h"
#include "launch/proxy/proxy.h"

enum { REMEMBERED = 64 };

static const char INTERRUPTED[] = "the command was interrupted or cut off";

typedef struct {
    json_int_t ticket;
    weft_move move;
    uint64_t number;    // the move's, once it has its turn
    const char *reason; // for which it was called off
    bool under_way;
    int clients; // that wait for its outcome
} request;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for these, but for a move under way
static request requests[REMEMBERED];

static json_int_t ticket_of(const json_t *words) {
    return json_integer_value(json_object_get(words, "ticket"));
}

static int check_request(const weft_proxy_message *message) {
    for (int i = 0; i < message->count; i++)
        if (message->ranks[i] < 0 || message->ranks[i] >= weft_self.boot.size)
            return weft_fail(WEFT_ERR_INPUT, "there is no rank %d: the job has ranks 0 to %d",
                             message->ranks[i], weft_self.boot.size - 1);
    return weft_check_host(message->host);
}

static int fail_unmoved(int failure, const char *reason) {
    return weft_fail(failure, "%s. The job goes on where it was", reason);
}

// The caller has begun the steps.
static int lead(request *asked) {
    static uint64_t moves;
    pthread_mutex_lock(&lock);
    asked->move.message.move = asked->number = ++moves;
    pthread_mutex_unlock(&lock);
    int failure = weft_leader_move(&asked->move);
    WEFT_HOLD(&lock);
    return failure ? fail_unmoved(failure, asked->reason ?: weft_error_text()) : WEFT_OK;
}

int weft_reception_move(weft_proxy_message *message) {
    WEFT_TRY(check_request(message));
    request asked = {.move.message = *message};
    weft_steps_begin();
    int failure = lead(&asked);
    weft_steps_end();
    return failure;
}

// The job cannot end before the steps do, so its clients are answered first.
static void *run_move(void *argument) {
    request *asked = argument;
    weft_steps_begin();
    weft_proxy_set_failure(&asked->move.message, lead(asked));
    pthread_mutex_lock(&lock);
    asked->under_way = false;
    while (asked->clients) {
        pthread_mutex_unlock(&lock);
        poll(NULL, 0, 1);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
    weft_steps_end();
    return NULL;
}

static void call_off(request *asked, const char *reason) {
    if (!asked->under_way ||
        !atomic_compare_exchange_strong(&asked->move.decision, &(weft_decision){WEFT_UNDECIDED},
                                        WEFT_CALLED_OFF))
        return;
    asked->reason = reason;
    if (asked->number)
        weft_steps_call_off(asked->number);
}

static void start_move(request *asked, const json_t *words) {
    weft_proxy_message *message = &asked->move.message;
    message->force = json_is_true(json_object_get(words, "force"));
    message->timeout = json_number_value(json_object_get(words, "timeout"));
    snprintf(message->host, sizeof message->host, "%s",
             json_string_value(json_object_get(words, "host")) ?: "");
    size_t index;
    json_t *rank;
    json_array_foreach (json_object_get(words, "ranks"), index, rank) {
        if (index < WEFT_MOST_MOVERS)
            message->ranks[message->count++] = (int32_t)json_integer_value(rank);
    }
    weft_proxy_set_failure(message, check_request(message));
    if (message->failure)
        return;
    asked->move.due = weft_deadline(message->timeout);
    asked->under_way = true;
    weft_proxy_thread(run_move, asked);
}

// The request with that ticket, or else the room of the oldest that is over; NULL if none is.
static request *find_request(json_int_t ticket, bool *is_new) {
    static size_t next;
    for (size_t i = 0; i < REMEMBERED; i++)
        if (requests[i].ticket == ticket)
            return &requests[i];
    for (size_t tries = 0; tries < REMEMBERED; tries++) {
        request *room = &requests[next++ % REMEMBERED];
        if (room->under_way || room->clients)
            continue;
        *room = (request){.ticket = ticket};
        *is_new = true;
        return room;
    }
    return NULL;
}

// A move that is called off before its request has come never starts.
static request *receive(const json_t *words) {
    bool calls_off = json_is_true(json_object_get(words, "call_off"));
    bool is_new = false;
    WEFT_HOLD(&lock);
    request *asked = find_request(ticket_of(words), &is_new);
    if (!asked)
        return NULL;
    asked->clients++;
    if (calls_off && is_new)
        weft_proxy_set_failure(&asked->move.message, fail_unmoved(WEFT_ERR_OTHER, INTERRUPTED));
    else if (calls_off)
        call_off(asked, INTERRUPTED);
    else if (is_new)
        start_move(asked, words);
    return asked;
}

static json_t *describe_failure(int failure) {
    return json_pack("{so sb}", "failure", json_string_nocheck(weft_error_text()), "bad_input",
                     failure == WEFT_ERR_INPUT);
}

static int fail_overdue(request *asked) {
    call_off(asked, "the move was late");
    if (!asked->number)
        return weft_fail(WEFT_ERR_OTHER, "another move did not end in time; this one is not made");
    if (asked->move.decision == WEFT_COMMITTED)
        return weft_fail(WEFT_ERR_OTHER,
                         "the ranks have moved, but a rank or its proxy does not answer. The job "
                         "goes on in its new places once that does");
    return weft_fail(WEFT_ERR_OTHER, "a rank or its proxy does not answer. No rank has moved, and "
                                     "the job goes on where it was once that does");
}

// NULL while there is nothing to say.
static json_t *describe_outcome(request *asked, bool abandoned) {
    WEFT_HOLD(&lock);
    if (abandoned)
        call_off(asked, INTERRUPTED);
    if (asked->under_way)
        return weft_now() < asked->move.due ? NULL : describe_failure(fail_overdue(asked));
    const weft_proxy_message *message = &asked->move.message;
    if (message->failure)
        return describe_failure(weft_proxy_failure(message));
    return json_pack("{sf sf sf sI}", "pause_seconds", message->pause_seconds, "dump_seconds",
                     message->dump_seconds, "restore_seconds", message->restore_seconds,
                     "image_bytes", (json_int_t)message->image_bytes);
}

static void say(int client, json_t *answer) {
    json_dumpfd(answer, client, JSON_COMPACT);
    weft_write_all(client, "\n", 1);
    json_decref(answer);
}

static void attend(int client) {
    WEFT_SCOPED char *shell = weft_remote_shell();
    say(client, json_pack("{so ss ss}", "id", json_sprintf("%016" PRIx64, weft_self.job), "forward",
                          weft_self.host, "rsh", shell));
    WEFT_SCOPED char *text = weft_read_request(client);
    json_auto_t *words = text ? json_loads(text, 0, NULL) : NULL;
    if (!ticket_of(words))
        return;
    request *asked = receive(words);
    if (!asked) {
        say(client, describe_failure(fail_unmoved(WEFT_ERR_OTHER, "too many moves are waiting")));
        return;
    }
    json_t *outcome = NULL;
    for (bool abandoned = false; !outcome && !abandoned;) {
        abandoned = poll(&(struct pollfd){client, POLLRDHUP, 0}, 1, WEFT_LOOK_MS) > 0;
        outcome = describe_outcome(asked, abandoned);
    }
    if (outcome)
        say(client, outcome);
    WEFT_HOLD(&lock);
    asked->clients--;
}

void weft_reception_open_listener(void) {
    static weft_listener listener = {.admit = weft_local_is_owner, .serve = attend};
    weft_local_address address =
        weft_local_name(WEFT_SERVER_NAME, geteuid(), weft_self.job, WEFT_SERVER_OF_PROXY);
    listener.socket = weft_local_listen(&address, 0, SOMAXCONN);
    if (listener.socket < 0)
        weft_panic("cannot make the socket by which this job is moved: %m");
    weft_proxy_open_listener(&listener);
}
