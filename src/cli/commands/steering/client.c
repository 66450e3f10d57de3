#include "cli/commands/steering/client.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/commands/steering/relay.h"
#include "control/command/server.h"

enum { RETRY_US = 100000, MOST_NAMED = 8 };

// For a job or a rank that is not there yet, and before a wait is explained.
static const double APPEAR_SECONDS = 2, EXPLAIN_SECONDS = 3;

// Hearing the relays.

static void note_host(weft_client *client, const char *host) {
    if (*host && !json_object_get(client->hosts, host))
        json_object_set_new(client->hosts, host, json_false());
}

static void place_rank(weft_client_rank *rank, const char *host) {
    if (!*host)
        return;
    free(rank->host);
    rank->host = weft_copy_text(host);
}

// From an answer or a description.
static void learn_from(weft_client *client, weft_client_rank *rank, const json_t *said) {
    if (!json_object_get(said, "pid"))
        return;
    rank->process = (pid_t)weft_member_number(said, "pid");
    place_rank(rank, weft_member_text(said, "host"));
    json_object_set_new(client->hosts, weft_member_text(said, "host"), json_true());
    note_host(client, weft_member_text(said, "next"));
    // Whichever rank was found first, the proxy that leads moves is at rank 0's home.
    if (rank == client->ranks)
        weft_members_copy(client->job, said, "home");
}

static void lose_relay(weft_client *client, const weft_relay_link *link) {
    for (int i = 0; i < client->size; i++) {
        if (client->ranks[i].relay == link->number)
            client->ranks[i].relay = 0;
    }
}

static void hear_event(weft_relay_link *link, json_t *event, void *context) {
    weft_client *client = context;
    if (!event)
        lose_relay(client, link);
    json_int_t number = weft_member_number(event, "rank");
    if (!json_object_get(event, "rank") || number < 0 || number >= client->size)
        return;
    weft_client_rank *rank = &client->ranks[number];
    const char *kind = weft_member_text(event, "event");
    if (!strcmp(kind, "found") && !rank->relay) {
        rank->relay = link->number;
        rank->via = link->host;
        rank->answers_due = 1 + link->requests;
        rank->given_up = false;
    }
    if (rank->relay != link->number) // two names may lead to one host
        return;
    json_t *answer = json_object_get(event, "answer");
    learn_from(client, rank, answer ?: json_object_get(event, "description"));
    rank->stopped = json_is_true(json_object_get(event, "stopped"));
    if (!strcmp(kind, "gone"))
        rank->relay = 0;
    if (!answer)
        return;
    rank->given_up = false;
    if (!--rank->answers_due && rank->asked)
        json_array_set(client->answers, (size_t)number, answer);
}

// Saying who is silent.

static bool has_answered(const weft_client *client, int rank) {
    return json_is_object(json_array_get(client->answers, (size_t)rank));
}

typedef enum { STOPPED, LATE, ABSENT, SILENCES } silence;

static silence silence_of(const weft_client_rank *rank) {
    if (!rank->relay)
        return ABSENT;
    return rank->stopped ? STOPPED : LATE;
}

static bool any_unanswered(const weft_client *client) {
    for (int i = 0; i < client->size; i++) {
        if (client->ranks[i].asked && !has_answered(client, i))
            return true;
    }
    return false;
}

// In a change, others may be waiting for a stopped rank that has itself answered.
static bool holds_up_change(const weft_client *client, const weft_client_rank *rank) {
    return client->step && rank->relay && rank->stopped;
}

// Returns how many it has named.
static int name_ranks(FILE *text, const weft_client *client, silence kind, const char *joint) {
    int named[MOST_NAMED], count = 0;
    for (int i = 0; i < client->size; i++) {
        const weft_client_rank *rank = &client->ranks[i];
        bool missed = (rank->asked && !has_answered(client, i)) || holds_up_change(client, rank);
        if (!missed || silence_of(rank) != kind)
            continue;
        if (count < MOST_NAMED)
            named[count] = i;
        count++;
    }
    for (int i = 0; i < WEFT_MIN(count, MOST_NAMED); i++) {
        const weft_client_rank *rank = &client->ranks[named[i]];
        fprintf(text, "%srank %d", i ? ", " : joint, named[i]);
        if (rank->process)
            fprintf(text, " (process %d on %s)", rank->process, rank->host);
    }
    if (count > MOST_NAMED)
        fprintf(text, " and %d more", count - MOST_NAMED);
    return count;
}

static char *describe_silence(const weft_client *client, const char *late) {
    const char *const reasons[SILENCES][2] = {
        [STOPPED] = {"is stopped, and did not answer in time",
                     "are stopped, and did not answer in time"},
        [LATE] = {late, late},
        [ABSENT] = {"cannot be reached, and may be starting, moving or ending",
                    "cannot be reached, and may be starting, moving or ending"}};
    if (!any_unanswered(client))
        return NULL;
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        weft_panic("out of memory");
    const char *joint = "";
    for (silence kind = 0; kind < SILENCES; kind++) {
        int count = name_ranks(stream, client, kind, joint);
        if (count) {
            fprintf(stream, " %s", reasons[kind][count > 1]);
            joint = "; ";
        }
    }
    fclose(stream);
    return text;
}

char *weft_client_silence(const weft_client *client) {
    return describe_silence(client, "did not answer in time");
}

static void explain_wait(const weft_client *client) {
    char *ranks;
    size_t bytes;
    FILE *stream = open_memstream(&ranks, &bytes);
    if (!stream)
        return;
    bool stopped = name_ranks(stream, client, STOPPED, "");
    if (!stopped)
        name_ranks(stream, client, LATE, "");
    fclose(stream);
    if (bytes)
        fprintf(stderr, "weft: waiting for %s %s\n", ranks,
                stopped ? "to be continued" : client->step);
    free(ranks);
}

// Waiting.

static weft_awaited still_awaited(const weft_client *client) {
    for (size_t i = 0; i < client->relays.count; i++) {
        const weft_relay_link *link = &client->relays.items[i];
        if (link->socket >= 0 && !link->listed && !link->given_up)
            return WEFT_AWAITS_LOGIN;
    }
    bool any_due = false, any_running = false, held_up = false;
    for (int i = 0; i < client->size; i++) {
        const weft_client_rank *rank = &client->ranks[i];
        bool due = rank->asked && rank->relay && rank->answers_due && !rank->given_up;
        any_due |= due;
        any_running |= due && !rank->stopped;
        held_up |= holds_up_change(client, rank);
    }
    if (!any_due)
        return WEFT_AWAITS_NOTHING;
    return any_running && !held_up ? WEFT_AWAITS_RANK : WEFT_AWAITS_STOPPED;
}

static void set_given_up(weft_client *client, bool given_up) {
    for (size_t i = 0; i < client->relays.count; i++)
        client->relays.items[i].given_up = given_up;
    for (int i = 0; i < client->size; i++)
        client->ranks[i].given_up = given_up && client->ranks[i].answers_due;
}

static void wait_for_answers(weft_client *client, weft_patience patience) {
    uint64_t news_at = weft_now();
    uint64_t explain_at = client->step ? weft_deadline(EXPLAIN_SECONDS) : 0;
    for (int left; (left = weft_patience_left(&patience, still_awaited(client), news_at));) {
        if (weft_relays_turn(&client->relays, left, hear_event, client))
            news_at = weft_now();
        if (!weft_milliseconds_until(explain_at)) {
            explain_wait(client);
            explain_at = 0;
        }
    }
}

// Those that are still silent afterwards do not delay later looks.
static void look_for_answers(weft_client *client) {
    wait_for_answers(client, weft_patience_to_look(client->deadline));
    set_given_up(client, true);
}

static int check_errors(const weft_client *client) {
    size_t rank, failures = 0, asked = 0;
    json_t *answer, *first = NULL;
    json_array_foreach (client->answers, rank, answer) {
        asked += client->ranks[rank].asked;
        if (json_object_get(answer, "error") && !failures++)
            first = answer;
    }
    if (!first)
        return WEFT_OK;
    int kind = json_object_get(first, "input") ? WEFT_ERR_INPUT : WEFT_ERR_OTHER;
    if (failures == asked)
        return weft_fail(kind, "%s", weft_member_text(first, "error"));
    return weft_fail(kind, "on rank %lld: %s", weft_member_number(first, "rank"),
                     weft_member_text(first, "error"));
}

static int check_answers(const weft_client *client) {
    WEFT_TRY(check_errors(client));
    WEFT_SCOPED char *silent = describe_silence(
        client, weft_interrupted ? "had not yet answered" : "did not answer in time");
    if (!silent)
        return WEFT_OK;
    if (weft_interrupted)
        return weft_fail(WEFT_ERR_OTHER, "interrupted; %s", silent);
    for (size_t i = 0; i < client->relays.count; i++) {
        const weft_relay_link *link = &client->relays.items[i];
        if (!link->listed) {
            weft_relay_failure(link);
            return weft_fail(WEFT_ERR_OTHER, "%s; %s", weft_error_text(), silent);
        }
    }
    return weft_fail(WEFT_ERR_OTHER, "%s", silent);
}

// Asking.

static void expect_answers(weft_client *client, int rank) {
    json_array_clear(client->answers);
    for (int i = 0; i < client->size; i++) {
        client->ranks[i].asked = rank == WEFT_EVERY_RANK || rank == i;
        json_array_append_new(client->answers, json_null());
    }
}

// A request for one rank goes only to its relay. One for all also goes to those still logging in.
static void send_request(weft_client *client, int rank, const char *verb, const char *argument) {
    WEFT_SCOPED char *request = weft_format("%d %s %s", rank, verb, argument);
    expect_answers(client, rank);
    for (int i = 0; i < client->size; i++)
        client->ranks[i].answers_due += client->ranks[i].asked;
    for (size_t i = 0; i < client->relays.count; i++) {
        weft_relay_link *link = &client->relays.items[i];
        bool to_all = rank == WEFT_EVERY_RANK;
        link->requests += to_all;
        if (link->socket >= 0 && (to_all || link->number == client->ranks[rank].relay))
            weft_relay_send(link, request);
    }
}

int weft_client_ask_within(weft_client *client, int rank, const char *verb, const char *argument,
                           weft_patience patience) {
    send_request(client, rank, verb, argument);
    wait_for_answers(client, patience);
    return check_answers(client);
}

weft_patience weft_client_patience(const weft_client *client) {
    return (weft_patience){.deadline = client->deadline,
                           .stopped_seconds = client->deadline ? 0 : WEFT_ANSWER_SECONDS};
}

int weft_client_ask(weft_client *client, const char *verb, const char *argument) {
    return weft_client_ask_within(client, WEFT_EVERY_RANK, verb, argument,
                                  weft_client_patience(client));
}

// Reaching the ranks.

static int add_relay(weft_client *client, const char *host) {
    return weft_relays_add(&client->relays, host, weft_member_text(client->job, "id"));
}

static bool any_absent(const weft_client *client) {
    for (int i = 0; i < client->size; i++) {
        if (!client->ranks[i].relay)
            return true;
    }
    return false;
}

static bool any_silent(const weft_client *client) {
    for (int i = 0; i < client->size; i++) {
        if (client->ranks[i].relay && client->ranks[i].answers_due)
            return true;
    }
    return false;
}

static bool any_unlisted(const weft_client *client) {
    for (size_t i = 0; i < client->relays.count; i++) {
        if (!client->relays.items[i].listed && client->relays.items[i].socket >= 0)
            return true;
    }
    return false;
}

// Any rank that answers can name them all. False if there is none.
static bool learn_hosts(weft_client *client) {
    int guide = 0;
    while (guide < client->size && !(client->ranks[guide].relay && has_answered(client, guide)))
        guide++;
    if (guide == client->size)
        return false;
    send_request(client, guide, "hosts", "");
    look_for_answers(client);
    const json_t *hosts = json_object_get(json_array_get(client->answers, (size_t)guide), "hosts");
    for (int i = 0; i < client->size; i++) {
        const char *host = json_string_value(json_array_get(hosts, (size_t)i)) ?: "";
        if (!client->ranks[i].relay) {
            place_rank(&client->ranks[i], host);
            note_host(client, host);
        }
    }
    // What is awaited again is the hellos.
    expect_answers(client, WEFT_EVERY_RANK);
    for (int i = 0; i < client->size; i++) {
        if (client->ranks[i].relay && !client->ranks[i].answers_due)
            json_array_set_new(client->answers, (size_t)i, json_pack("{si}", "rank", i));
    }
    return true;
}

// Where all the ranks that have been reached are stopped, their descriptions lead to further hosts.
static int reach_hosts(weft_client *client) {
    expect_answers(client, WEFT_EVERY_RANK);
    WEFT_TRY(add_relay(client, json_string_value(json_object_get(client->job, "via"))));
    bool all_known = false;
    for (size_t started = 0; started < client->relays.count;) {
        started = client->relays.count;
        look_for_answers(client);
        if (!any_absent(client))
            break;
        all_known = all_known || learn_hosts(client);
        const char *host;
        json_t *reached;
        json_object_foreach (client->hosts, host, reached) {
            if (json_is_false(reached))
                WEFT_TRY(add_relay(client, host));
            json_object_set_new(client->hosts, host, json_true());
        }
    }
    return WEFT_OK;
}

static void leave_ranks(weft_client *client) {
    weft_relays_end(&client->relays);
    for (int i = 0; i < client->size; i++)
        client->ranks[i].relay = 0;
    json_object_clear(client->hosts);
}

// Sleeps first, if so.
static bool may_try_again(const weft_client *client, uint64_t until) {
    int left = weft_milliseconds_until(client->deadline);
    bool short_of_time = left >= 0 && left < APPEAR_SECONDS * 1000;
    if (weft_interrupted || short_of_time || !weft_milliseconds_until(until))
        return false;
    usleep(RETRY_US);
    return true;
}

// Ranks finish MPI_Init at slightly different moments, so one that is missing is tried again.
static int reach_ranks(weft_client *client) {
    client->size = (int)weft_member_number(client->job, "ranks");
    client->ranks = WEFT_NEW(weft_client_rank, client->size);
    client->answers = json_array();
    client->hosts = json_object();
    for (uint64_t until = weft_deadline(APPEAR_SECONDS);; leave_ranks(client)) {
        WEFT_TRY(reach_hosts(client));
        if (!any_absent(client) || !may_try_again(client, until))
            return WEFT_OK;
    }
}

static int find_job(weft_client *client) {
    const char *name = client->arguments->operands[0];
    weft_search *search = &client->search;
    *search = (weft_search){.name = name, .deadline = client->deadline};
    uint64_t until = weft_deadline(APPEAR_SECONDS);
    do {
        int failure = weft_search_run(search, weft_option_text(client->arguments, "host", NULL));
        if (weft_interrupted)
            return weft_fail(WEFT_ERR_OTHER, "interrupted");
        WEFT_TRY(failure);
        client->job = weft_search_match(search, NULL);
    } while (!client->job && search->doubt && may_try_again(client, until));
    if (!client->job && search->doubt)
        return weft_fail(WEFT_ERR_OTHER, "'%s' does not answer: %s", name, search->doubt);
    if (!client->job)
        return weft_fail(WEFT_ERR_INPUT,
                         "you have no running job called '%s' here; `weft ps` lists them, and "
                         "--host looks elsewhere",
                         name);
    const json_t *other = weft_search_match(search, client->job);
    if (other)
        return weft_fail(WEFT_ERR_INPUT,
                         "several jobs are called '%s'; give an id, such as %s or %s", name,
                         weft_member_text(client->job, "id"), weft_member_text(other, "id"));
    if (strcmp(weft_member_text(client->job, "version"), WEFT_VERSION))
        return weft_fail(WEFT_ERR_OTHER, "'%s' runs on Weft %s; use the `weft` of that release",
                         name, weft_member_text(client->job, "version"));
    return WEFT_OK;
}

int weft_client_deadline(const weft_arguments *arguments, double seconds, uint64_t *deadline) {
    WEFT_TRY(weft_option_number(arguments, "timeout", 0.001, 1e9, &seconds));
    *deadline = seconds ? weft_deadline(seconds) : 0;
    return WEFT_OK;
}

int weft_client_begin(weft_client *client, double seconds) {
    weft_allow_descriptors();
    WEFT_TRY(weft_client_deadline(client->arguments, seconds, &client->deadline));
    WEFT_TRY(find_job(client));
    weft_default_rsh(weft_member_text(client->job, "rsh"));
    return reach_ranks(client);
}

// A rank that answers late may be the first that can name the other hosts.
int weft_client_open(weft_client *client, double seconds) {
    WEFT_TRY(weft_client_begin(client, seconds));
    weft_patience patience = weft_client_patience(client);
    patience.quiet_seconds = client->deadline ? 0 : WEFT_LOGIN_SECONDS;
    bool is_late = any_silent(client) || any_unlisted(client);
    set_given_up(client, false);
    wait_for_answers(client, patience);
    if (is_late && !any_silent(client) && any_absent(client)) {
        leave_ranks(client);
        WEFT_TRY(reach_hosts(client));
        set_given_up(client, false);
        wait_for_answers(client, patience);
    }
    return check_answers(client);
}

int weft_client_reconnect(weft_client *client, int rank, weft_patience patience) {
    const char *host = client->ranks[rank].via;
    for (size_t i = 0; i < client->relays.count; i++) {
        weft_relay_link *link = &client->relays.items[i];
        if (link->number == client->ranks[rank].relay) {
            weft_relay_kill(link);
            lose_relay(client, link);
        }
    }
    expect_answers(client, rank);
    WEFT_TRY(add_relay(client, host));
    wait_for_answers(client, patience);
    return check_answers(client);
}

// The proxy.

typedef struct {
    int answers; // its hello is the first
    json_t *latest;
    bool found, gone;
} proxy_call;

static void hear_proxy(weft_relay_link *link, json_t *event, void *context) {
    (void)link;
    proxy_call *call = context;
    const char *kind = weft_member_text(event, "event");
    call->found |= !strcmp(kind, "found");
    call->gone |= !event || !strcmp(kind, "gone") || (!strcmp(kind, "listed") && !call->found);
    if (!strcmp(kind, "answer") && ++call->answers == 2)
        call->latest = json_incref(json_object_get(event, "answer"));
}

int weft_client_ask_proxy(weft_client *client, const char *request, json_t **answer) {
    const char *home = weft_member_text(client->job, "home");
    if (!*home)
        return weft_fail(WEFT_ERR_OTHER,
                         "the ranks of '%s' cannot move: start it with WEFT_MIGRATE=1",
                         weft_member_text(client->job, "name"));
    leave_ranks(client);
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    WEFT_SCOPED char *id = weft_format(WEFT_RELAY_PROXY "%s", weft_member_text(client->job, "id"));
    WEFT_TRY(weft_relays_add(&client->relays, strcmp(home, own) ? home : NULL, id));
    weft_relay_link *link = client->relays.items;
    proxy_call call = {0};
    while (!call.answers && !call.gone)
        weft_relays_turn(&client->relays, -1, hear_proxy, &call);
    WEFT_SCOPED char *addressed = weft_format("%d %s", WEFT_EVERY_RANK, request);
    weft_relay_send(link, addressed);
    while (!call.latest && !call.gone) // the proxy sees to the time-out
        weft_relays_turn(&client->relays, -1, hear_proxy, &call);
    *answer = call.latest;
    if (!*answer)
        return link->socket < 0 ? weft_relay_failure(link)
                                : weft_fail(WEFT_ERR_OTHER, "the job has ended");
    if (!json_object_get(*answer, "error"))
        return WEFT_OK;
    int kind = json_object_get(*answer, "input") ? WEFT_ERR_INPUT : WEFT_ERR_OTHER;
    return weft_fail(kind, "%s", weft_member_text(*answer, "error"));
}

void weft_client_close(weft_client *client) {
    weft_relays_end(&client->relays);
    for (int i = 0; i < client->size; i++)
        free(client->ranks[i].host);
    free(client->ranks);
    json_decref(client->answers);
    json_decref(client->hosts);
    weft_search_clear(&client->search);
}
