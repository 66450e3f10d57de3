#include "cli/commands/steering/search.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "cli/commands/steering/inspect.h"
#include "cli/commands/steering/link.h"
#include "cli/commands/steering/patience.h"
#include "control/command/server.h"
#include "fabric/hostlist.h"

// What one host's relay has said so far.
typedef struct {
    weft_relay_links links;
    json_t *hellos;  // by job: an answer, or else a description
    json_t *awaited; // by job, and then by rank: whether it is stopped
    bool searching, running;
} listing;

const char *weft_member_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

json_int_t weft_member_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

json_t *weft_members_copy(json_t *to, const json_t *from, const char *keys) {
    for (size_t length; (length = strcspn(keys, " ")); keys += length + (keys[length] == ' ')) {
        WEFT_SCOPED char *key = weft_format("%.*s", (int)length, keys);
        json_t *value = json_object_get(from, key);
        if (value && (!json_is_string(value) || json_string_length(value)))
            json_object_set(to, key, value);
    }
    return to;
}

// The signpost's socket belongs to this user only if this user's launcher has it open.
static void read_signpost(const char *rest, ino_t inode, void *hosts) {
    char *end, path[64];
    long process = strtol(rest, &end, 10), descriptor = *end ? strtol(end + 1, &end, 10) : -1;
    struct stat held;
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", process, descriptor);
    if (*end && !stat(path, &held) && held.st_ino == inode && held.st_uid == geteuid())
        json_object_set_new(hosts, end + 1, json_true());
}

void weft_default_rsh(const char *command) {
    if (*command && !weft_setting("WEFT_RSH", NULL))
        setenv("WEFT_RSH", command, true);
}

static void set_doubt(weft_search *search, const char *text) {
    free(search->doubt);
    search->doubt = weft_copy_text(text);
}

static void hear_event(weft_relay_link *link, json_t *event, void *context) {
    (void)link;
    listing *host = context;
    const char *kind = weft_member_text(event, "event"), *id = weft_member_text(event, "job");
    if (!strcmp(kind, "searched")) {
        host->searching = false;
        host->running = json_is_true(json_object_get(event, "running"));
    }
    if (!*id)
        return;
    if (!json_object_get(host->awaited, id))
        json_object_set_new(host->awaited, id, json_object());
    json_t *ranks = json_object_get(host->awaited, id);
    WEFT_SCOPED char *rank = weft_format("%lld", weft_member_number(event, "rank"));
    bool still_silent = !strcmp(kind, "silent") && json_object_get(ranks, rank);
    if (!strcmp(kind, "found") || still_silent)
        json_object_set_new(ranks, rank,
                            json_boolean(json_is_true(json_object_get(event, "stopped"))));
    else
        json_object_del(ranks, rank);

    json_t *hello = json_object_get(event, "answer") ?: json_object_get(event, "description");
    if (json_is_object(hello) && !json_object_get(host->hellos, id))
        json_object_set(host->hellos, id, hello);
}

// With a name to look for, one rank's word on each job is enough.
static weft_awaited still_awaited(const weft_search *search, const listing *host) {
    const weft_relay_link *link = host->links.items;
    if (link->socket < 0)
        return WEFT_AWAITS_NOTHING;
    if (!link->listed)
        return WEFT_AWAITS_LOGIN;
    if (host->searching)
        return WEFT_AWAITS_RANK;
    const char *id, *rank;
    json_t *ranks, *stopped;
    json_object_foreach (host->awaited, id, ranks) {
        json_object_foreach (ranks, rank, stopped) {
            bool known = search->name && json_object_get(host->hellos, id);
            if (!known && !json_is_true(stopped))
                return WEFT_AWAITS_RANK;
        }
    }
    return WEFT_AWAITS_NOTHING;
}

static void wait_for(const weft_search *search, listing *host) {
    weft_patience patience = weft_patience_to_look(0);
    patience.deadline = search->deadline;
    uint64_t news_at = weft_now();
    for (int left; (left = weft_patience_left(&patience, still_awaited(search, host), news_at));) {
        if (weft_relays_turn(&host->links, left, hear_event, host))
            news_at = weft_now();
    }
}

static json_t *silent_ranks(json_t *awaited) {
    json_t *ranks = json_array(), *stopped;
    const char *rank;
    json_object_foreach (awaited, rank, stopped) {
        long number = strtol(rank, NULL, 10);
        if (number != WEFT_SERVER_OF_PROXY)
            json_array_append_new(ranks, json_integer(number));
    }
    return ranks;
}

// A proxy stands in for a job that has no rank on its host. The host that it names goes in
// `leads`.
static void add_jobs(weft_search *search, const listing *host, json_t *leads) {
    const char *id, *place = host->links.items->host;
    json_t *awaited;
    json_object_foreach (host->awaited, id, awaited) {
        json_t *hello = json_object_get(host->hellos, id);
        bool has_ended = !hello && !json_object_size(awaited);
        if (has_ended || json_object_get(json_object_get(search->jobs, id), "name"))
            continue;
        const char *forward = weft_member_text(hello, "forward");
        if (*forward) {
            weft_default_rsh(weft_member_text(hello, "rsh"));
            json_object_set_new(leads, forward, json_true());
        }
        json_t *job = hello && !*forward ? json_incref(hello) : json_pack("{ss}", "id", id);
        if (place)
            json_object_set_new(job, "via", json_string(place));
        json_object_set_new(job, "silent", silent_ranks(awaited));
        json_object_set_new(search->jobs, id, job);
    }
}

// Until MPI_Init ends, a rank has no socket.
static void search_processes(weft_search *search, listing *host) {
    host->searching = true;
    weft_relay_send(host->links.items, search->name);
    json_object_clear(host->awaited);
    wait_for(search, host);
    if (host->running)
        set_doubt(search, "it has processes, but they are starting, moving or ending");
    else if (host->searching)
        set_doubt(search, "the search did not end in time");
}

static int list_host(weft_search *search, const char *place, json_t *leads) {
    json_auto_t *hellos = json_object(), *awaited = json_object();
    listing host = {.hellos = hellos, .awaited = awaited};
    WEFT_TRY(weft_relays_add(&host.links, place, NULL));
    wait_for(search, &host);
    int failure = host.links.items->listed ? WEFT_OK : weft_relay_failure(host.links.items);
    add_jobs(search, &host, leads);
    if (!failure && search->name && !weft_search_match(search, NULL))
        search_processes(search, &host);
    weft_relays_end(&host.links);
    return failure;
}

json_t *weft_search_match(const weft_search *search, const json_t *other) {
    const char *id, *name = search->name;
    json_t *job;
    json_object_foreach (search->jobs, id, job) {
        const char *own = json_string_value(json_object_get(job, "name"));
        if (name && own && job != other && (!strcmp(own, name) || !strcmp(id, name)))
            return job;
    }
    return NULL;
}

// Those of launchers that run here, and the first of a Slurm allocation.
static int add_known_hosts(json_t *leads) {
    WEFT_SCOPED char *prefix = weft_format(WEFT_SIGNPOST_PREFIX, geteuid());
    WEFT_TRY(weft_sockets_each(prefix, read_signpost, leads));
    WEFT_SCOPED weft_chars allocated = {0};
    if (!weft_hostlist_read(weft_setting("SLURM_JOB_NODELIST", ""), &allocated) && *allocated.items)
        json_object_set_new(leads, allocated.items, json_true());
    return WEFT_OK;
}

int weft_search_run(weft_search *search, const char *host) {
    weft_search_clear(search);
    search->jobs = json_object();
    WEFT_SCOPED char *rsh = weft_remote_shell();
    weft_default_rsh(rsh);
    json_auto_t *leads = json_object();
    WEFT_TRY(list_host(search, host, leads));
    if (!host && !weft_search_match(search, NULL))
        WEFT_TRY(add_known_hosts(leads));
    // Leads that are added meanwhile come last, and none comes twice.
    const char *key;
    json_t *value;
    json_object_foreach (leads, key, value) {
        if (weft_search_match(search, NULL) || !list_host(search, key, leads))
            continue;
        set_doubt(search, weft_error_text());
        if (!search->name)
            fprintf(stderr, "weft: %s\n", weft_error_text());
    }
    json_object_foreach (search->jobs, key, value) {
        if (json_object_get(value, "name"))
            continue;
        WEFT_SCOPED char *doubt =
            weft_format("it may be the job %s, whose ranks are moving or do not answer", key);
        set_doubt(search, doubt);
    }
    return WEFT_OK;
}

void weft_search_clear(weft_search *search) {
    json_decref(search->jobs);
    free(search->doubt);
    search->jobs = NULL;
    search->doubt = NULL;
}
