#include "launch/mpiexec/agents.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/local_socket.h"
#include "base/setting.h"
#include "control/command/server.h"
#include "launch/agent/agent.h"
#include "launch/agent/input.h"
#include "launch/agent/loop.h"
#include "launch/agent/ranks.h"
#include "launch/agent/tree/login.h"
#include "launch/agent/tree/setup.h"
#include "launch/agent/tree/tree.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/moves.h"
#include "launch/mpiexec/relay.h"
#include "launch/options/options.h"
#include "launch/reach.h"

enum { NOBODY = -1, MOST_TRIES = 8 };
static const double retry_seconds = 0.3;

typedef enum { UNCALLED, CALLED, TURNED_AWAY, READY, GONE } agent_state;

typedef struct {
    const char *host;
    weft_map_host *in_map; // NULL for a latecomer, and for a root that has no ranks
    bool is_latecomer;
    agent_state state;
    int caller, tries; // the agent that logs in to its host, and how often it has
    int parent, children;
    weft_addresses address;
} known_agent;

static WEFT_ARRAY(known_agent) agents;
static weft_ints ready_agents; // in the order in which they became so
static int *agent_of_host;
static weft_login_means means;
static bool started;
static int blamed = NOBODY; // the agent whose loss or absence has ended the job
static double start_seconds = 60;

const char *weft_agents_host(int agent) {
    return agents.items[agent].host;
}

bool weft_agents_have_started(void) {
    return started;
}

static void on_start_overdue(void) {
    if (weft_job_is_ending())
        return;
    blamed = WEFT_ROOT_AGENT;
    while (agents.items[blamed].state == READY)
        blamed++;
    size_t missing = agents.count - ready_agents.count;
    WEFT_SCOPED char *others = weft_format(", nor on %zu more", missing - 1);
    weft_job_end(1, "no agent has started on host %s within %g s (WEFT_START_TIMEOUT)%s",
                 weft_agents_host(blamed), start_seconds, missing > 1 ? others : "");
}

static weft_alarm start_alarm = {.ring = on_start_overdue};

// Lets `weft ps` find a job that has no rank on this host.
static void advertise_job(const char *first_host) {
    int signpost = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    weft_local_address address =
        weft_local_name(WEFT_SIGNPOST_NAME, geteuid(), getpid(), signpost, first_host);
    weft_local_bind(signpost, &address);
}

static int agent_of_rank(int rank) {
    return agent_of_host[weft_job.places[rank].host];
}

// The root's own ranks come last, so that the other hosts need not wait for them.
static void send_places(void) {
    WEFT_SCOPED weft_chars *orders = WEFT_NEW(weft_chars, agents.count);
    for (size_t agent = 0; agent < agents.count; agent++) {
        const weft_map_host *host = agents.items[agent].in_map;
        weft_ranks_pack_job(&orders[agent], &weft_job, host ? host->cores : 0);
    }
    WEFT_SCOPED int *counts = WEFT_NEW(int, agents.count);
    for (int rank = 0; rank < weft_job.size; rank++) {
        weft_ranks_pack_place(&orders[agent_of_rank(rank)], &weft_job.places[rank]);
        counts[agent_of_rank(rank)]++;
    }
    for (int agent = (int)agents.count - 1; agent >= WEFT_ROOT_AGENT; agent--) {
        weft_tree_down((weft_tree_message){WEFT_ORDER_START, agent, .number = counts[agent],
                                           WEFT_WITH_PACKED(orders[agent])});
        free(orders[agent].items);
    }
}

// What an agent on another host prints is not shown. It does report a program that cannot run.
static void warn_of_static_programs(void) {
    WEFT_SCOPED bool *runs_here = WEFT_NEW(bool, weft_launch.program_count);
    for (int rank = 0; rank < weft_job.size; rank++)
        runs_here[weft_job.places[rank].program] |= agent_of_rank(rank) == WEFT_ROOT_AGENT;
    for (int i = 0; i < weft_launch.program_count; i++) {
        const weft_program *program = &weft_launch.programs[i];
        if (!runs_here[i])
            weft_check_reach(program->command.items[0], program->folder, true);
    }
}

static int start_ranks(void) {
    weft_alarm_cancel(&start_alarm);
    if (!weft_agent.stands_in)
        WEFT_TRY(weft_map_place_ranks(&weft_job));
    WEFT_TRY(weft_relay_start());
    if (weft_launch.input_rank >= 0 && agent_of_rank(weft_launch.input_rank) != WEFT_ROOT_AGENT)
        WEFT_TRY(weft_input_send_to(agent_of_rank(weft_launch.input_rank)));
    if (agent_of_rank(0) != WEFT_ROOT_AGENT)
        advertise_job(weft_agents_host(agent_of_rank(0)));
    warn_of_static_programs();
    started = true;
    send_places();
    return WEFT_OK;
}

static void call(int agent, int caller) {
    known_agent *called = &agents.items[agent];
    called->state = CALLED;
    called->caller = caller;
    called->tries++;
    if (caller == WEFT_ROOT_AGENT)
        weft_login_start(means, agent, called->host);
    else
        weft_tree_down((weft_tree_message){WEFT_ORDER_LOG_IN, caller, .number = agent,
                                           WEFT_WITH_TEXT(called->host)});
}

static void call_children(int parent) {
    static size_t next = WEFT_ROOT_AGENT + 1;
    while (next < agents.count && agents.items[parent].children < WEFT_BRANCHES) {
        agents.items[parent].children++;
        agents.items[next].parent = parent;
        call((int)next++, parent);
    }
}

static void call_all(void) {
    weft_words hosts = {0};
    for (int agent = WEFT_ROOT_AGENT + 1; agent < (int)agents.count; agent++) {
        agents.items[agent].state = CALLED;
        weft_words_add(&hosts, agents.items[agent].host);
        if (means != WEFT_BY_SRUN)
            call(agent, WEFT_ROOT_AGENT);
    }
    if (means == WEFT_BY_SRUN)
        weft_login_start_all(&hosts);
    free(hosts.items);
}

static void take_ready(int agent) {
    agents.items[agent].state = READY;
    WEFT_PUSH(ready_agents, agent);
    if (weft_job_is_ending())
        return;
    if (ready_agents.count == agents.count) {
        int failure = start_ranks();
        if (failure)
            weft_job_fail(failure);
        return;
    }
    if (start_seconds > 0)
        weft_alarm_set(&start_alarm, start_seconds);
    if (means == WEFT_BY_RSH)
        call_children(agent);
    else if (agent == WEFT_ROOT_AGENT)
        call_all();
    else
        weft_tree_admit_waiting();
}

// NOBODY, if those that will have room are not yet ready.
static int find_parent(void) {
    static size_t first_with_room;
    for (; first_with_room < ready_agents.count; first_with_room++) {
        int agent = ready_agents.items[first_with_room];
        if (agents.items[agent].children < WEFT_BRANCHES)
            return agent;
    }
    return NOBODY;
}

static bool is_awaited(int agent) {
    return agent > WEFT_ROOT_AGENT && (size_t)agent < agents.count &&
           agents.items[agent].state == CALLED;
}

bool weft_agents_have_place_for(int agent) {
    bool needs_parent = is_awaited(agent) && agents.items[agent].parent == NOBODY;
    return !needs_parent || find_parent() != NOBODY;
}

bool weft_agents_admit(int agent, const weft_addresses **elsewhere) {
    if (!is_awaited(agent))
        return false;
    known_agent *caller = &agents.items[agent];
    if (caller->parent == NOBODY) {
        caller->parent = find_parent();
        agents.items[caller->parent].children++;
    }
    if (caller->parent != WEFT_ROOT_AGENT)
        *elsewhere = &agents.items[caller->parent].address;
    return true;
}

static void call_again(void) {
    for (size_t agent = 0; agent < agents.count && !weft_job_is_ending(); agent++) {
        if (agents.items[agent].state == TURNED_AWAY)
            call((int)agent, agents.items[agent].caller);
    }
}

static weft_alarm retry_alarm = {.ring = call_again};

// An sshd drops callers while ten are logging in, which happens to a jump host. And at some sites
// only the first host has the keys for the others.
static void take_failed_login(int agent, int status, const char *words) {
    known_agent *failed = &agents.items[agent];
    bool was_dropped = strstr(words, "_exchange_identification");
    if (was_dropped && failed->tries < MOST_TRIES) {
        failed->state = TURNED_AWAY;
        weft_alarm_set(&retry_alarm, retry_seconds * failed->tries);
    } else if (failed->caller != WEFT_ROOT_AGENT) {
        call(agent, WEFT_ROOT_AGENT);
    } else if (failed->is_latecomer) {
        WEFT_SCOPED char *reason =
            weft_format("cannot reach it by %s: %s",
                        means == WEFT_BY_RSH ? "WEFT_RSH" : "the batch system", words);
        weft_moves_give_up(agent, reason);
    } else {
        weft_job_end(1, "the login to host %s ended with status %d%s%s", failed->host, status,
                     *words ? ": " : "", words);
    }
}

// Once its agent is in the tree, a login no longer matters, but it may know why that has gone.
static void take_login_end(int agent, int status, const char *words) {
    bool is_of_all = agent == WEFT_ALL_AGENTS;
    if (blamed != NOBODY && (agent == blamed || is_of_all) && *words)
        weft_job_explain(words);
    if (weft_job_is_ending())
        return;
    if (is_of_all && !started)
        weft_job_end(1, "srun ended with status %d before the job had started: %s", status, words);
    else if (!is_of_all && agents.items[agent].state == CALLED)
        take_failed_login(agent, status, words);
}

void weft_agents_lose(int agent, const char *how) {
    if (agents.items[agent].is_latecomer && !weft_moves_depend_on(agent)) {
        weft_login_kill(agent);
        weft_moves_give_up(agent, "its agent was lost");
        return;
    }
    if (!weft_job_is_ending())
        blamed = agent;
    weft_job_end(1, "lost the agent on host %s: %s", weft_agents_host(agent), how);
}

// The port stays open only while a latecomer may call.
static void close_port(void) {
    for (size_t agent = 0; agent < agents.count; agent++) {
        agent_state state = agents.items[agent].state;
        if (state == CALLED || state == TURNED_AWAY)
            return;
    }
    weft_contact_stop_listening();
}

static void take_description(const weft_tree_message *report) {
    known_agent *sender = &agents.items[report->agent];
    memcpy(&sender->address, report->payload, sizeof sender->address);
    const char *cursor = report->payload + sizeof sender->address;
    sender->in_map->machine = weft_copy_text(weft_unpack_text(&cursor));
    take_ready(report->agent);
}

static void take_latecomer(int agent) {
    if (agents.items[agent].state == GONE)
        return;
    agents.items[agent].state = READY;
    close_port();
    weft_moves_welcome(agent);
}

void weft_agents_hear(const weft_tree_message *report) {
    if (report->kind == WEFT_REPORT_LOST) {
        weft_agents_lose(report->number, report->payload);
    } else if (report->kind == WEFT_REPORT_LOGIN_ENDED) {
        take_login_end(report->number, report->flags, report->payload);
    } else if (agents.items[report->agent].is_latecomer) {
        take_latecomer(report->agent);
    } else {
        take_description(report);
    }
}

// In a job of several hosts Slurm starts this host's agent too, so that all the ranks are in one
// step, which Slurm signals and accounts for as a whole.
static void list_agents(void) {
    static char own_host[HOST_NAME_MAX + 1];
    gethostname(own_host, sizeof own_host - 1);
    WEFT_PUSH(agents, (known_agent){.host = own_host});
    bool root_has_ranks = means != WEFT_BY_SRUN || weft_job.hosts.count == 1;
    agent_of_host = WEFT_NEW(int, weft_job.hosts.count);
    for (size_t i = 0; i < weft_job.hosts.count; i++) {
        weft_map_host *host = &weft_job.hosts.items[i];
        if (host->is_here && root_has_ranks && !agents.items[WEFT_ROOT_AGENT].in_map) {
            agents.items[WEFT_ROOT_AGENT].in_map = host;
            continue;
        }
        agent_of_host[i] = (int)agents.count;
        WEFT_PUSH(agents, (known_agent){host->name, host, .parent = NOBODY});
    }
}

static int open_port(void) {
    if (weft_setup.count)
        return weft_tree_listen();
    WEFT_TRY(weft_setting_number("WEFT_START_TIMEOUT", &start_seconds));
    if (getentropy(weft_own_invitation.secret, sizeof weft_own_invitation.secret))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot draw the agents' secret: %m");
    WEFT_TRY(weft_tree_watch_neighbours());
    weft_setup_make(agents.count - 1 > WEFT_BRANCHES);
    return weft_tree_listen();
}

// The root comes last, since under Slurm its host has another agent, which is in the job's step.
int weft_agents_find(const char *host) {
    for (int agent = (int)agents.count - 1; agent >= WEFT_ROOT_AGENT; agent--) {
        if (agents.items[agent].state != GONE && !strcasecmp(agents.items[agent].host, host))
            return agent;
    }
    WEFT_PUSH(agents,
              (known_agent){weft_copy_text(host), .is_latecomer = true, .parent = WEFT_ROOT_AGENT});
    return (int)agents.count - 1;
}

bool weft_agents_is_ready(int agent) {
    return agents.items[agent].state == READY;
}

void weft_agents_summon(int agent) {
    if (agents.items[agent].state != UNCALLED || weft_agent.finish)
        return;
    if (open_port()) {
        WEFT_SCOPED char *reason = weft_copy_text(weft_error_text());
        weft_moves_give_up(agent, reason);
        return;
    }
    call(agent, WEFT_ROOT_AGENT);
}

void weft_agents_dismiss(int agent) {
    known_agent *idle = &agents.items[agent];
    if (!idle->is_latecomer)
        return;
    if (idle->state != READY)
        weft_login_kill(agent);
    idle->state = GONE;
    close_port();
    weft_tree_down((weft_tree_message){WEFT_ORDER_FINISH, agent, .number = WEFT_FINISH_NOW});
}

int weft_agents_start(void) {
    means = weft_login_choose(weft_job.batch_system);
    list_agents();
    if (agents.count > 1)
        WEFT_TRY(open_port());
    take_ready(WEFT_ROOT_AGENT);
    return WEFT_OK;
}
