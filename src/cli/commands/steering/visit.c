#include "cli/commands/steering/visit.h"

#include "base/file.h"
#include "cli/install.h"
#include "control/server.h"
#include "fabric/hostlist.h"

enum { ATTEMPTS = 20, RETRY_US = 100000 };

const char *weft_member_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

json_int_t weft_member_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

json_t *weft_members_copy(json_t *to, const json_t *from, const char *keys) {
    for (size_t length; (length = strcspn(keys, " ")); keys += length + (keys[length] == ' ')) {
        json_t *value = json_object_getn(from, keys, length);
        if (value && (!json_is_string(value) || json_string_length(value)))
            json_object_setn(to, keys, length, value);
    }
    return to;
}

// Relays.

// With no `job`, the relay lists the jobs of its host and ends.
static int start_relay(weft_visit *visit, const char *host, const char *job) {
    if (host)
        WEFT_TRY(weft_check_host(host));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a socket: %m");
    weft_words words = weft_command_on(host, "relay");
    if (job)
        weft_words_add(&words, weft_copy_text(job));
    pid_t process;
    int failure = weft_start_program(words.items, environ, (int[]){ends[1], ends[1], -1}, &process);
    weft_words_free(&words);
    close(ends[1]);
    if (failure)
        close(ends[0]);
    else
        WEFT_PUSH(visit->relays,
                  (weft_visit_relay){host ? weft_copy_text(host) : NULL, process, ends[0]});
    return failure;
}

// A relay ends when its input does. One that has not answered may still be logging in.
static void end_relay(weft_visit *visit, size_t index) {
    weft_visit_relay *relay = &visit->relays.items[index];
    close(relay->socket);
    if (!weft_milliseconds_until(visit->deadline))
        kill(relay->process, SIGTERM);
    waitpid(relay->process, NULL, 0);
    free(relay->host);
    *relay = visit->relays.items[--visit->relays.count];
}

static void end_relays(weft_visit *visit) {
    for (size_t i = 0; i < visit->relays.count; i++)
        shutdown(visit->relays.items[i].socket, SHUT_WR);
    while (visit->relays.count)
        end_relay(visit, visit->relays.count - 1);
}

// A program may give its communicators and phases names that are not UTF-8.
static json_t *parse_answers(char *text) {
    json_t *answers = json_loads(text, 0, NULL);
    for (char *at = text; !answers && *at; at++)
        *at = isascii(*at) ? *at : '?';
    return answers ?: json_loads(text, 0, NULL);
}

static int hear(const weft_visit *visit, const weft_visit_relay *relay, json_t **answers) {
    const char *place = relay->host ?: "this host";
    for (char *text;
         (text = weft_read_until(relay->socket, '\n', SIZE_MAX, -1, visit->deadline));) {
        char *mark = strstr(text, WEFT_RELAY_MARK);
        if (mark)
            mark[strcspn(mark, "\n")] = '\0';
        *answers = mark ? parse_answers(mark + strlen(WEFT_RELAY_MARK)) : NULL;
        free(text);
        if (*answers)
            return WEFT_OK;
    }
    if (!weft_milliseconds_until(visit->deadline))
        return weft_fail(WEFT_ERR_OTHER, "the ranks on %s did not answer in time", place);
    return weft_fail(WEFT_ERR_OTHER, "cannot reach %s%s", place,
                     relay->host ? "; WEFT_RSH says how to, and Weft needs the same path there"
                                 : "");
}

// Finding jobs.

// The signpost's socket belongs to this user only if this user's launcher has it open.
static void read_signpost(const char *rest, ino_t inode, void *hosts) {
    char *end, path[64];
    long process = strtol(rest, &end, 10), descriptor = *end ? strtol(end + 1, &end, 10) : -1;
    struct stat held;
    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", process, descriptor);
    if (*end && !stat(path, &held) && held.st_ino == inode && held.st_uid == geteuid())
        json_object_set_new(hosts, end + 1, json_true());
}

static void default_rsh(const char *command) {
    if (*command && !weft_setting("WEFT_RSH", NULL))
        setenv("WEFT_RSH", command, true);
}

// Each job gets the key "via" if it was found on another host.
static int list_host(weft_visit *visit, const char *host, bool follow) {
    json_auto_t *found = NULL;
    WEFT_TRY(start_relay(visit, host, NULL));
    int failure = hear(visit, visit->relays.items, &found);
    end_relays(visit);
    for (size_t i = 0; i < json_array_size(found); i++) {
        json_t *job = json_array_get(found, i);
        const char *id = weft_member_text(job, "id"), *forward = weft_member_text(job, "forward");
        if (json_object_get(visit->jobs, id))
            continue;
        if (host)
            json_object_set_new(job, "via", json_string(host));
        if (!*forward) {
            json_object_set(visit->jobs, id, job);
            continue;
        }
        // A keeper stands in for a job whose ranks have all left this host.
        default_rsh(weft_member_text(job, "rsh"));
        if (follow && list_host(visit, forward, false))
            fprintf(stderr, "weft: %s\n", weft_error_text());
    }
    return failure;
}

// The first job, other than `other`, with that name or id; or NULL.
static json_t *job_called(const weft_visit *visit, const char *name, const json_t *other) {
    const char *id;
    json_t *job;
    json_object_foreach (visit->jobs, id, job) {
        if (name && job != other &&
            (!strcmp(weft_member_text(job, "name"), name) || !strcmp(id, name)))
            return job;
    }
    return NULL;
}

int weft_visit_search(weft_visit *visit, double seconds, const char *name) {
    WEFT_TRY(weft_option_number(visit->arguments, "timeout", 0.001, 1e9, &seconds));
    visit->deadline = seconds ? weft_deadline(seconds) : 0;
    visit->jobs = json_object();
    WEFT_SCOPED char *rsh = weft_remote_shell();
    default_rsh(rsh);
    const char *host = weft_option_text(visit->arguments, "host", NULL);
    WEFT_TRY(list_host(visit, host, true));
    if (host || job_called(visit, name, NULL))
        return WEFT_OK;

    json_auto_t *hosts = json_object();
    WEFT_SCOPED char *prefix = weft_format(WEFT_SIGNPOST_PREFIX, geteuid());
    WEFT_TRY(weft_sockets_each(prefix, read_signpost, hosts));
    WEFT_SCOPED weft_chars allocated = {0};
    if (!weft_hostlist_read(weft_setting("SLURM_JOB_NODELIST", ""), &allocated) && *allocated.items)
        json_object_set_new(hosts, allocated.items, json_true()); // the first of them
    json_t *unused;
    json_object_foreach (hosts, host, unused) {
        if (!job_called(visit, name, NULL) && list_host(visit, host, true))
            fprintf(stderr, "weft: %s\n", weft_error_text());
    }
    return WEFT_OK;
}

// Visits.

// Two names may lead to one host, whose second relay is then of no use.
static int collect(weft_visit *visit, size_t first, json_t *by_rank) {
    while (json_array_size(by_rank) < (size_t)weft_member_number(visit->job, "ranks"))
        json_array_append_new(by_rank, json_null());
    for (size_t i = first; i < visit->relays.count;) {
        json_auto_t *answers = NULL;
        WEFT_TRY(hear(visit, &visit->relays.items[i], &answers));
        bool repeated = false;
        for (size_t j = 0; j < json_array_size(answers); j++) {
            json_t *answer = json_array_get(answers, j);
            size_t rank = (size_t)weft_member_number(answer, "rank");
            repeated |= json_is_object(json_array_get(by_rank, rank));
            json_array_set(by_rank, rank, answer);
        }
        if (repeated)
            end_relay(visit, i);
        else
            i++;
    }
    return WEFT_OK;
}

static void tell(const weft_visit *visit, const char *request) {
    for (size_t i = 0; i < visit->relays.count; i++)
        send(visit->relays.items[i].socket, request, strlen(request) + 1, MSG_NOSIGNAL);
}

static int check_answers(const json_t *by_rank) {
    size_t rank, failures = 0;
    json_t *answer, *first = NULL;
    json_array_foreach (by_rank, rank, answer) {
        if (json_is_null(answer))
            return weft_fail(WEFT_ERR_OTHER,
                             "rank %zu does not answer: the job is starting, or has ended", rank);
        if (json_object_get(answer, "error") && !failures++)
            first = answer;
    }
    if (!first)
        return WEFT_OK;
    int kind = json_object_get(first, "input") ? WEFT_ERR_INPUT : WEFT_ERR_OTHER;
    if (failures == json_array_size(by_rank))
        return weft_fail(kind, "%s", weft_member_text(first, "error"));
    return weft_fail(kind, "on rank %lld: %s", weft_member_number(first, "rank"),
                     weft_member_text(first, "error"));
}

int weft_visit_ask(weft_visit *visit, const char *verb, const char *argument) {
    WEFT_SCOPED char *request = weft_format("%s %s", verb, argument);
    tell(visit, request);
    json_array_clear(visit->answers);
    return collect(visit, 0, visit->answers) ?: check_answers(visit->answers);
}

static int reach_other_hosts(weft_visit *visit) {
    size_t known = (size_t)weft_member_number(visit->job, "rank");
    WEFT_SCOPED char *request = weft_format("hosts %zu", known);
    json_auto_t *answers = json_array(), *reached = json_object();
    json_object_set(reached, weft_member_text(visit->job, "host"), json_true());
    tell(visit, request);
    WEFT_TRY(collect(visit, 0, answers));
    const json_t *hosts = json_object_get(json_array_get(answers, known), "hosts");
    for (size_t rank = 0; rank < json_array_size(hosts); rank++) {
        const char *name = json_string_value(json_array_get(hosts, rank));
        if (!json_is_null(json_array_get(visit->answers, rank)) || json_object_get(reached, name))
            continue;
        json_object_set(reached, name, json_true());
        WEFT_TRY(start_relay(visit, name, weft_member_text(visit->job, "id")));
    }
    return collect(visit, 1, visit->answers);
}

// Ranks finish MPI_Init at slightly different moments, so one that is missing is tried again.
static int reach_ranks(weft_visit *visit) {
    const char *via = json_string_value(json_object_get(visit->job, "via"));
    visit->answers = json_array();
    for (int attempt = 1;; attempt++) {
        WEFT_TRY(start_relay(visit, via, weft_member_text(visit->job, "id")));
        WEFT_TRY(collect(visit, 0, visit->answers));
        if (check_answers(visit->answers))
            WEFT_TRY(reach_other_hosts(visit));
        // Whichever rank was found first, the keeper that leads moves is at rank 0's home.
        weft_members_copy(visit->job, json_array_get(visit->answers, 0), "home");
        int missing = check_answers(visit->answers);
        if (!missing || attempt == ATTEMPTS)
            return missing;
        end_relays(visit);
        json_array_clear(visit->answers);
        usleep(RETRY_US);
    }
}

int weft_visit_open(weft_visit *visit, double seconds) {
    const char *name = visit->arguments->operands[0];
    weft_allow_descriptors();
    WEFT_TRY(weft_visit_search(visit, seconds, name));
    visit->job = job_called(visit, name, NULL);
    if (!visit->job)
        return weft_fail(WEFT_ERR_INPUT,
                         "you have no running job called '%s' here; `weft ps` lists them, and "
                         "--host looks elsewhere",
                         name);
    const json_t *other = job_called(visit, name, visit->job);
    if (other)
        return weft_fail(WEFT_ERR_INPUT,
                         "several jobs are called '%s'; give an id, such as %s or %s", name,
                         weft_member_text(visit->job, "id"), weft_member_text(other, "id"));
    if (strcmp(weft_member_text(visit->job, "version"), WEFT_VERSION))
        return weft_fail(WEFT_ERR_OTHER, "'%s' runs on Weft %s; use the `weft` of that release",
                         name, weft_member_text(visit->job, "version"));
    default_rsh(weft_member_text(visit->job, "rsh"));
    return reach_ranks(visit);
}

int weft_visit_ask_keeper(weft_visit *visit, const char *request, json_t **answer) {
    const char *home = weft_member_text(visit->job, "home");
    if (!*home)
        return weft_fail(WEFT_ERR_OTHER,
                         "the ranks of '%s' cannot move: start it with WEFT_MIGRATE=1",
                         weft_member_text(visit->job, "name"));
    end_relays(visit);
    visit->deadline = 0; // the keeper sees to the time-out
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    WEFT_SCOPED char *id = weft_format(WEFT_RELAY_KEEPER "%s", weft_member_text(visit->job, "id"));
    json_auto_t *hello = NULL, *answers = NULL;
    WEFT_TRY(start_relay(visit, strcmp(home, own) ? home : NULL, id));
    WEFT_TRY(hear(visit, visit->relays.items, &hello));
    tell(visit, request);
    WEFT_TRY(hear(visit, visit->relays.items, &answers));
    *answer = json_incref(json_array_get(answers, 0));
    return *answer ? check_answers(answers) : weft_fail(WEFT_ERR_OTHER, "the job has ended");
}

void weft_visit_close(weft_visit *visit) {
    end_relays(visit);
    free(visit->relays.items);
    json_decref(visit->jobs);
    json_decref(visit->answers);
}
