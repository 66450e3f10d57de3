#include "launch/mpiexec/moves.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/list.h"
#include "launch/agent/tree/tree.h"
#include "launch/mpiexec/agents.h"

// From a proxy's request until the shim that it brings about has gone.
typedef struct {
    weft_list node;
    int number, rank;
    int asker, call;       // the proxy's agent, and its number for the proxy's call
    int target;            // the agent on the new host
    weft_chars invitation; // until that has been sent it
    bool arrived;          // the rank runs there
} adoption;

static weft_list adoptions = WEFT_LIST_EMPTY(adoptions);

static void answer(int agent, int call, int failure, const char *text) {
    weft_tree_down((weft_tree_message){WEFT_ORDER_ANSWER, agent, .number = call, .flags = failure,
                                       WEFT_WITH_TEXT(text)});
}

static void end(adoption *ended, const char *reason) {
    int target = ended->target;
    answer(ended->asker, ended->call, WEFT_ERR_SYSTEM, reason);
    weft_list_remove(&ended->node);
    free(ended->invitation.items);
    free(ended);
    weft_list_each_of (adoption, other, &adoptions, node) {
        if (other->target == target)
            return;
    }
    weft_agents_dismiss(target);
}

// The root's own agent may end the adoption before this returns.
static void send_invitation(adoption *wanted) {
    WEFT_SCOPED weft_chars invitation = wanted->invitation;
    wanted->invitation = (weft_chars){0};
    weft_tree_down((weft_tree_message){WEFT_ORDER_START_SHIM, wanted->target, wanted->rank,
                                       wanted->number, WEFT_WITH_PACKED(invitation)});
}

static void begin(const weft_tree_message *report) {
    static int count;
    const char *cursor = report->payload;
    const char *host = weft_unpack_text(&cursor);
    adoption *wanted = weft_alloc(sizeof *wanted);
    *wanted = (adoption){.number = ++count,
                         .rank = report->rank,
                         .asker = report->agent,
                         .call = report->number,
                         .target = weft_agents_find(host)};
    WEFT_EXTEND(wanted->invitation, cursor, (size_t)(report->payload + report->bytes - cursor));
    weft_list_append(&adoptions, &wanted->node);
    if (weft_agents_is_ready(wanted->target))
        send_invitation(wanted);
    else
        weft_agents_summon(wanted->target);
}

void weft_moves_welcome(int agent) {
    weft_list_each_of (adoption, each, &adoptions, node) {
        if (each->target == agent)
            send_invitation(each);
    }
}

void weft_moves_give_up(int agent, const char *reason) {
    weft_list_each_of (adoption, each, &adoptions, node) {
        if (each->target == agent)
            end(each, reason);
    }
}

bool weft_moves_depend_on(int agent) {
    weft_list_each_of (adoption, each, &adoptions, node) {
        if (each->target == agent && each->arrived)
            return true;
    }
    return false;
}

static void follow(adoption *each, const weft_tree_message *report) {
    bool is_callers = each->asker == report->agent && each->call == report->number;
    if (report->kind == WEFT_REPORT_HUNG_UP && is_callers && each->invitation.count)
        end(each, "");
    else if (report->kind == WEFT_REPORT_SHIM_GONE && each->number == report->number)
        end(each, report->payload);
    else if (report->kind == WEFT_REPORT_ARRIVED && each->rank == report->rank)
        each->arrived = each->target == report->agent;
}

void weft_moves_hear(const weft_tree_message *report) {
    if (report->kind == WEFT_REPORT_ADOPT) {
        begin(report);
    } else if (report->kind == WEFT_REPORT_FLUSHED) {
        answer(report->agent, report->number, WEFT_OK, "");
    } else {
        weft_list_each_of (adoption, each, &adoptions, node)
            follow(each, report);
    }
}
