#include "cli/commands/steering/move_request.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/thread.h"
#include "cli/commands/steering/search.h"
#include "launch/proxy/freezer.h"

// The proxy gives the time-out to stopping the job, to the image's journey, to the restore and to
// resuming. If it is silent for longer than that, it is stuck itself.
enum { TIMED_STAGES = 4, SLACK_SECONDS = 10, LOOK_NS = 5000000 };

static sigset_t interruptions;
static _Atomic bool interrupted;

typedef struct {
    uint64_t deadline;
    bool interruptible;
    _Atomic bool over;
} question;

static void hold_interruptions(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < WEFT_COUNT(signals); i++) {
        struct sigaction action;
        if (!sigaction(signals[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&interruptions, signals[i]);
    }
    pthread_sigmask(SIG_BLOCK, &interruptions, NULL);
}

static void await_interruption(long nanoseconds) {
    if (sigtimedwait(&interruptions, NULL, &(struct timespec){.tv_nsec = nanoseconds}) > 0)
        interrupted = true;
}

// Ends the wait for an answer by ending the relay, wherever its login has got to.
static void *watch(void *argument) {
    question *asked = argument;
    while (!asked->over) {
        if ((interrupted && asked->interruptible) || weft_now() >= asked->deadline)
            weft_descendants_signal(SIGKILL);
        await_interruption(LOOK_NS);
    }
    return NULL;
}

static int ask(weft_client *client, const json_t *request, double seconds, json_t **answer) {
    question asked = {.deadline = weft_deadline(seconds + SLACK_SECONDS),
                      .interruptible = !json_object_get(request, "call_off")};
    WEFT_SCOPED char *text = json_dumps(request, JSON_COMPACT);
    pthread_t watcher;
    errno = weft_thread_create(&watcher, watch, &asked);
    if (errno)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a thread: %m");
    int failure = weft_client_ask_proxy(client, text, answer);
    asked.over = true;
    pthread_join(watcher, NULL);
    if (failure && weft_now() >= asked.deadline)
        return weft_fail(failure, "the job's first proxy does not answer");
    return failure;
}

int weft_move_request(weft_client *client, json_t *request, double timeout, json_t **figures) {
    uint64_t ticket;
    if (getentropy(&ticket, sizeof ticket))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot get random bytes: %m");
    json_object_set_new(request, "ticket", json_integer((json_int_t)(ticket >> 1 | 1)));
    json_object_set_new(request, "timeout", json_real(timeout));
    hold_interruptions();
    await_interruption(0);
    if (interrupted)
        return weft_fail(WEFT_ERR_OTHER,
                         "the command was interrupted. The job goes on where it was");

    int failure = ask(client, request, TIMED_STAGES * timeout, figures);
    if (failure && !*weft_member_text(client->job, "home")) // it has no proxies
        return failure;
    json_object_set(request, "call_off", json_true());
    if (failure && ask(client, request, timeout, figures))
        return weft_fail(WEFT_ERR_OTHER,
                         "cannot tell whether the ranks have moved: %s; `weft status` shows their "
                         "hosts",
                         weft_error_text());
    if (!json_object_get(*figures, "failure"))
        return WEFT_OK;
    bool bad_input = json_is_true(json_object_get(*figures, "bad_input"));
    return weft_fail(bad_input ? WEFT_ERR_INPUT : WEFT_ERR_OTHER, "%s",
                     weft_member_text(*figures, "failure"));
}
