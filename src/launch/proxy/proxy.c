#include "launch/proxy/proxy.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/thread.h"
#include "engine/core/identity.h"

enum { MOST_STRANGERS = 256, STRANGERS_WAIT_MS = 10 };

// Held to send to the shim, and from when the rank is shipped until one of its copies is chosen.
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
static int shim, arrival = -1;
static sem_t copy_chosen, input_taken;
static sigset_t passed_on;

void weft_proxy_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    errno = weft_thread_create(&thread, function, argument);
    if (errno)
        weft_panic("the proxy cannot start a thread: %m");
    pthread_detach(thread);
}

// Takes one caller, and leaves the next to another thread.
static void *attend(void *argument) {
    weft_listener *listener = argument;
    int caller = -1;
    while (caller < 0) {
        poll(&(struct pollfd){listener->socket, POLLIN, 0}, 1, -1);
        if (listener->strangers < MOST_STRANGERS)
            caller = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
        if (caller < 0)
            poll(NULL, 0, STRANGERS_WAIT_MS);
    }
    listener->strangers++;
    weft_proxy_open_listener(listener);
    bool known = listener->admit(caller);
    listener->strangers--;
    if (known)
        listener->serve(caller);
    close(caller);
    return NULL;
}

void weft_proxy_open_listener(weft_listener *listener) {
    weft_proxy_thread(attend, listener);
}

void weft_proxy_send(int kind, const void *payload, size_t bytes) {
    WEFT_HOLD(&sending);
    weft_link_send(shim, kind, payload, bytes);
}

void weft_proxy_ship(int link, const weft_proxy_message *step) {
    pthread_mutex_lock(&sending);
    arrival = link;
    weft_link_send(shim, WEFT_LINK_DUMP, step, sizeof *step);
}

void weft_proxy_choose_copy(int link) {
    if (link >= 0) {
        close(shim);
        shim = link;
    }
    weft_link_send(shim, WEFT_LINK_CONTINUE, NULL, 0);
    sem_post(&copy_chosen);
    pthread_mutex_unlock(&sending);
}

static void *pass_input(void *unused) {
    for (ssize_t got = 1; got > 0; sem_wait(&input_taken)) {
        char bytes[PIPE_BUF];
        poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
        got = read(STDIN_FILENO, bytes, sizeof bytes);
        weft_proxy_send(WEFT_PIPE_INPUT, bytes, (size_t)WEFT_MAX(got, 0));
    }
    return unused;
}

static void *pass_signals(void *unused) {
    for (int number; !sigwait(&passed_on, &number);) {
        number = number == SIGTSTP ? SIGSTOP : number; // the rank has no terminal to stop it
        if (number != SIGPIPE)
            weft_proxy_send(WEFT_LINK_SIGNAL, &number, sizeof number);
    }
    return unused;
}

// If the new shim has gone, its part of the image is dropped, and the step finds out from it.
static void take(weft_link_frame *frame) {
    int kind = (int)frame->header.kind;
    if (kind == WEFT_PIPE_REQUESTS)
        weft_directory_serve(&frame->message);
    else if (kind == WEFT_LINK_TAKEN)
        sem_post(&input_taken);
    else if (kind == WEFT_LINK_EXIT)
        _exit(0);
    else
        weft_link_send(arrival, kind, frame->payload, frame->header.bytes);

    // The old shim has no more to say until it is known whether its copy lives.
    if (kind == WEFT_LINK_MESSAGE) {
        weft_steps_done(&frame->message);
        sem_wait(&copy_chosen);
    }
}

void weft_proxy_run(char **command) {
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGPIPE};
    static weft_link_frame frame;
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (child < 0)
        weft_panic("the proxy cannot start its rank: %m");
    if (!child)
        weft_shim_start(ends[1], command);
    close(ends[1]);
    shim = ends[0];
    unsetenv("WEFT_MIGRATE"); // the proxy itself talks to the real launcher

    signal(SIGCHLD, SIG_IGN);
    for (size_t i = 0; i < WEFT_COUNT(signals); i++)
        sigaddset(&passed_on, signals[i]);
    pthread_sigmask(SIG_BLOCK, &passed_on, NULL);
    sem_init(&copy_chosen, false, 0);
    sem_init(&input_taken, false, 0);
    weft_proxy_thread(pass_signals, NULL);
    weft_proxy_thread(pass_input, NULL);
    while (weft_link_receive(shim, &frame))
        take(&frame);
    fprintf(stderr, "weft: rank %d on host %s is lost: the connection to its shim has ended\n",
            weft_self.boot.rank, weft_self.host);
    _exit(1);
}
