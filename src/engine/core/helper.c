#include "engine/core/helper.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

static int watched = -1;
static weft_watch quit; // has no callback
static pthread_t thread;

// One event at a time, so that a callback may remove and free any watch.
static void *serve(void *unused) {
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(watched, &event, 1, -1) != 1)
            continue;
        weft_watch *watch = event.data.ptr;
        if (watch == &quit)
            return unused;
        watch->ready(watch);
    }
}

static int add(weft_watch *watch) {
    struct epoll_event event = {.events = watch->events, .data.ptr = watch};
    if (epoll_ctl(watched, EPOLL_CTL_ADD, watch->descriptor, &event))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot watch a descriptor: %m");
    return WEFT_OK;
}

static int start(void) {
    watched = epoll_create1(EPOLL_CLOEXEC);
    quit = (weft_watch){eventfd(0, EFD_CLOEXEC), EPOLLIN, NULL};
    WEFT_TRY(add(&quit));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = weft_thread_create(&thread, serve, NULL);
    int error = errno ? weft_fail(WEFT_ERR_SYSTEM, "cannot start a thread: %m") : WEFT_OK;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int weft_helper_watch(weft_watch *watch) {
    if (watched < 0)
        WEFT_TRY(start());
    return add(watch);
}

void weft_helper_unwatch(weft_watch *watch) {
    epoll_ctl(watched, EPOLL_CTL_DEL, watch->descriptor, NULL);
}

void weft_helper_stop(void) {
    if (watched < 0)
        return;
    eventfd_write(quit.descriptor, 1);
    pthread_join(thread, NULL);
    close(quit.descriptor);
    close(watched);
    watched = -1;
}
