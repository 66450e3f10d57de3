#include "launch/agent/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "engine/core/identity.h"
#include "launch/agent/callers.h"
#include "launch/agent/guard.h"
#include "launch/agent/input.h"
#include "launch/agent/leftovers.h"
#include "launch/agent/loop.h"
#include "launch/agent/output.h"
#include "launch/agent/pmi/barrier.h"
#include "launch/agent/ranks.h"
#include "launch/agent/shims.h"
#include "launch/agent/tree/contact.h"
#include "launch/agent/tree/login.h"
#include "launch/agent/tree/setup.h"
#include "launch/agent/tree/tree.h"

// How many seconds an agent that finishes waits: for what still holds the ranks' output after a
// good job, for its neighbours in the tree after a bad one, and for its logins after each.
static const double output_patience = 2, neighbour_patience = 5;
static const double login_patience = 5, short_login_patience = 1;

struct weft_agent weft_agent;

static bool is_late;

static void become_late(void) {
    is_late = true;
}

static weft_alarm patience = {.ring = become_late};

void weft_agent_fail(int status, const char *format, ...) {
    char text[1024];
    WEFT_PRINT_ARGUMENTS(text, sizeof text, format);
    weft_tree_up((weft_tree_message){WEFT_REPORT_FAILED, .number = status, WEFT_WITH_TEXT(text)});
}

void weft_agent_give_up(int failure) {
    fprintf(stderr, "%s\n", weft_error_text());
    _exit(weft_exit_status(failure));
}

static void report_signal(int signal) {
    weft_tree_up((weft_tree_message){WEFT_REPORT_SIGNALLED, .number = signal});
}

static void reap(void) {
    static bool has_lost_guard;
    if (getppid() != weft_guard.process && !has_lost_guard) {
        has_lost_guard = true;
        report_signal(SIGKILL);
        weft_agent_finish(WEFT_FINISH_NOW);
    }
    int status;
    for (pid_t process; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
        weft_ranks_reaped(process, status);
        weft_login_reaped(process, status);
        weft_shims_reaped(process);
    }
}

// A signal that Slurm sends to the supervisor, which is not its task, goes to every process of the
// step. So the ranks have it already, and for a while it is not passed on.
static const double echo_seconds = 1;
static uint64_t echo_ends[NSIG];

static void pass_on_signal(int signal) {
    if (signal <= 0 || signal >= NSIG || weft_now() >= echo_ends[signal])
        weft_ranks_signal(signal);
}

static void on_signal(weft_watch *watch) {
    struct signalfd_siginfo caught;
    if (read(watch->descriptor, &caught, sizeof caught) <= 0)
        return;
    if (caught.ssi_signo == SIGCHLD) {
        reap();
        return;
    }
    if (weft_is_slurm((pid_t)caught.ssi_pid))
        echo_ends[caught.ssi_signo] = weft_deadline(echo_seconds);
    report_signal((int)caught.ssi_signo);
}

int weft_agent_start(bool spawned) {
    static weft_watch signals = {.events = EPOLLIN, .ready = on_signal};
    WEFT_TRY(weft_guard_start(spawned));
    if (getentropy(&weft_agent.id, sizeof weft_agent.id))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot get random bytes: %m");
    getrlimit(RLIMIT_NOFILE, &weft_users_file_limit);
    weft_allow_descriptors();
    WEFT_TRY(weft_loop_start());
    signals.descriptor = weft_guard.signals;
    weft_loop_watch(&signals);
    WEFT_TRY(weft_output_prepare());
    return weft_callers_listen();
}

void weft_agent_set_up(const weft_tree_message *setup) {
    bool deep;
    weft_setup_take(setup, &deep);
    int failure = weft_tree_watch_neighbours();
    if (!failure && deep)
        failure = weft_tree_listen();
    if (failure) {
        weft_agent_fail(weft_exit_status(failure), "%s", weft_error_text());
        return;
    }
    WEFT_SCOPED char *machine = weft_machine_describe();
    WEFT_SCOPED weft_chars packed = {0};
    WEFT_EXTEND(packed, &weft_own_invitation.parent, sizeof weft_own_invitation.parent);
    weft_pack_text(&packed, machine);
    weft_tree_up((weft_tree_message){WEFT_REPORT_READY, WEFT_WITH_PACKED(packed)});
}

// By now every agent has joined, so no port need stay open while the job runs.
static void start_ranks(const weft_tree_message *order) {
    weft_contact_stop_listening();
    weft_leftovers_remove("");
    if (!weft_agent.finish)
        weft_ranks_start(order);
}

void weft_agent_obey(const weft_tree_message *order) {
    switch (order->kind) {
    case WEFT_ORDER_LOG_IN:
        weft_login_start(WEFT_BY_RSH, order->number, order->payload);
        break;
    case WEFT_ORDER_START:
        start_ranks(order);
        break;
    case WEFT_ORDER_SIGNAL:
        pass_on_signal(order->number);
        break;
    case WEFT_ORDER_INPUT:
        weft_input_feed(order);
        break;
    case WEFT_ORDER_CREDIT:
        weft_output_take_credit(order);
        break;
    case WEFT_ORDER_RELEASE:
        weft_barrier_release();
        break;
    case WEFT_ORDER_ABSENT:
        weft_barrier_break();
        break;
    case WEFT_ORDER_FINISH:
        weft_agent.finish = WEFT_MAX(weft_agent.finish, (weft_finish)order->number);
        break;
    case WEFT_ORDER_START_SHIM:
        weft_shims_start(order);
        break;
    case WEFT_ORDER_ANSWER:
        weft_callers_answer(order);
        break;
    default:
        break;
    }
}

void weft_agent_finish(weft_finish how) {
    weft_tree_down((weft_tree_message){WEFT_ORDER_FINISH, WEFT_ALL_AGENTS, .number = how});
}

static bool must_hurry(void) {
    return weft_agent.finish == WEFT_FINISH_NOW;
}

// Serves while the condition holds. `seconds` bounds that, or with 0 does not; and once the agent
// must hurry, so does `hurried_seconds`.
static void serve_while(bool (*condition)(void), double seconds, double hurried_seconds) {
    is_late = false;
    if (seconds > 0)
        weft_alarm_set(&patience, seconds);
    for (bool hurried = false; !is_late && condition(); weft_loop_turn()) {
        if (must_hurry() && !hurried)
            weft_alarm_set(&patience, hurried_seconds);
        hurried = must_hurry();
    }
    weft_alarm_cancel(&patience);
}

static bool output_is_open(void) {
    return weft_output_is_open(WEFT_EVERY_RANK);
}

static void kill_holders_of_output(void) {
    for (int i = 0; i < weft_ranks.count; i++) {
        if (weft_output_is_open(weft_ranks.items[i].number))
            weft_signal_group(weft_ranks.items[i].process, SIGKILL);
    }
}

static void end_processes(void) {
    reap(); // a rank that has crashed may be the cause of it all
    if (weft_agent.finish == WEFT_FINISH_WELL)
        serve_while(output_is_open, output_patience, 0);
    else if (weft_agent.finish == WEFT_FINISH_PATIENTLY)
        serve_while(weft_ranks_have_processes, 0, 0);

    if (weft_agent.finish == WEFT_FINISH_WELL) {
        weft_output_drain(WEFT_EVERY_RANK);
        kill_holders_of_output();
    } else {
        weft_ranks_signal(SIGKILL);
        weft_kill_descendants(weft_is_login);
    }
    weft_output_drain(WEFT_EVERY_RANK);
    weft_leftovers_remove("");
}

void weft_agent_run(void) {
    while (!weft_agent.finish)
        weft_loop_turn();
    weft_contact_stop_listening();
    end_processes();
    serve_while(weft_tree_has_children, 0, neighbour_patience);
    serve_while(weft_logins_remain, login_patience, short_login_patience);
    if (weft_agent.finish == WEFT_FINISH_WELL)
        weft_login_kill(WEFT_ALL_AGENTS);
    else
        weft_kill_descendants(NULL);

    // The parent closes first, since closing with bytes unread would lose those just sent.
    if (!weft_agent.root)
        weft_tree_up((weft_tree_message){.kind = WEFT_TREE_DONE});
    serve_while(weft_tree_has_parent, 0, neighbour_patience);
}

int weft_agent_serve(char **words) {
    weft_agent_invitation invitation;
    WEFT_TRY(weft_login_accept(words, &invitation, &weft_agent.number));
    memcpy(weft_own_invitation.secret, invitation.secret, sizeof invitation.secret);
    close(STDIN_FILENO);
    WEFT_TRY(weft_agent_start(false));
    WEFT_TRY(weft_tree_join(&invitation.parent));
    weft_agent_run();
    return WEFT_OK;
}
