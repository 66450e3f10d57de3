#include "cli/keeper/keeper.h"

#include <semaphore.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/thread.h"
#include "cli/keeper/warden.h"

typedef struct {
    weft_link_header header;
    void *payload;
} parcel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for all that follows
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int warden, arrival = -1;
static enum { HERE, DUMPING, DUMPED } state;
static weft_keeper_note dump_outcome;
static WEFT_ARRAY(parcel) kept;

static sem_t input_taken;
static sigset_t passed_on;

void weft_keeper_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    if ((errno = weft_thread_create(&thread, function, argument)))
        weft_panic("the keeper cannot start a thread: %m");
    pthread_detach(thread);
}

void weft_keeper_send(int kind, const void *payload, size_t bytes) {
    pthread_mutex_lock(&lock);
    if (state == HERE)
        weft_link_send(warden, kind, payload, bytes);
    else
        WEFT_PUSH(kept, (parcel){{kind, bytes}, memcpy(weft_alloc(bytes + 1), payload, bytes)});
    pthread_mutex_unlock(&lock);
}

int weft_keeper_ship(int link) {
    pthread_mutex_lock(&lock);
    arrival = link;
    state = DUMPING;
    weft_link_send(warden, WEFT_LINK_DUMP, NULL, 0);
    while (state == DUMPING)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return weft_note_failure(&dump_outcome);
}

void weft_keeper_settle(int link) {
    pthread_mutex_lock(&lock);
    if (link >= 0) {
        close(warden);
        warden = link;
    }
    weft_link_send(warden, WEFT_LINK_CONTINUE, NULL, 0);
    for (parcel *each = kept.items; each < kept.items + kept.count; each++) {
        weft_link_send(warden, (int)each->header.kind, each->payload, each->header.bytes);
        free(each->payload);
    }
    kept.count = 0;
    state = HERE;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

// The old warden has no more to say until it is known whether its copy lives.
static void await_settlement(const weft_keeper_note *outcome) {
    pthread_mutex_lock(&lock);
    dump_outcome = *outcome;
    state = DUMPED;
    pthread_cond_broadcast(&changed);
    while (state == DUMPED)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

static void *pass_input(void *unused) {
    for (ssize_t got = 1; got > 0; sem_wait(&input_taken)) {
        char bytes[PIPE_BUF];
        poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
        got = read(STDIN_FILENO, bytes, sizeof bytes);
        weft_keeper_send(WEFT_PIPE_INPUT, bytes, (size_t)WEFT_MAX(got, 0));
    }
    return unused;
}

static void *pass_signals(void *unused) {
    for (int number; !sigwait(&passed_on, &number);) {
        number = number == SIGTSTP ? SIGSTOP : number; // the rank has no terminal to stop it
        if (number != SIGPIPE)
            weft_keeper_send(WEFT_LINK_SIGNAL, &number, sizeof number);
    }
    return unused;
}

static _Noreturn void end_as(int status) {
    if (WIFSIGNALED(status)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(status), SIG_DFL);
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        pthread_sigmask(SIG_UNBLOCK, &fatal, NULL);
        raise(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

// If the new warden has gone, its part of the image is dropped, and the step finds out from it.
static void take(weft_link_frame *frame) {
    int kind = (int)frame->header.kind;
    if (kind == WEFT_PIPE_OUTPUT || kind == WEFT_PIPE_ERRORS)
        weft_write_all(kind, frame->payload, frame->header.bytes);
    else if (kind == WEFT_PIPE_REQUESTS)
        weft_directory_serve(&frame->note);
    else if (kind == WEFT_LINK_TAKEN)
        sem_post(&input_taken);
    else if (kind == WEFT_LINK_EXIT)
        end_as(frame->number);
    else if (kind == WEFT_LINK_READY)
        await_settlement(&frame->note);
    else
        weft_link_send(arrival, kind, frame->payload, frame->header.bytes);
    if (kind == WEFT_LINK_IMAGE)
        await_settlement(&(weft_keeper_note){0});
}

void weft_keeper_run(char **command) {
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGPIPE};
    static weft_link_frame frame;
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (child < 0)
        weft_panic("the keeper cannot start its rank: %m");
    if (!child)
        weft_warden_start(ends[1], command);
    close(ends[1]);
    warden = ends[0];
    unsetenv("WEFT_MIGRATE"); // the keeper itself talks to the real launcher

    signal(SIGCHLD, SIG_IGN);
    sigemptyset(&passed_on);
    for (size_t i = 0; i < WEFT_COUNT(signals); i++)
        sigaddset(&passed_on, signals[i]);
    pthread_sigmask(SIG_BLOCK, &passed_on, NULL);
    sem_init(&input_taken, false, 0);
    weft_keeper_thread(pass_signals, NULL);
    weft_keeper_thread(pass_input, NULL);
    while (weft_link_receive(warden, &frame))
        take(&frame);
    fprintf(stderr, "weft: rank %d on host %s is lost: the connection to its warden has ended\n",
            weft_self.boot.rank, weft_self.host);
    _exit(1);
}
