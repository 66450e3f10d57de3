#include "cli/commands/steering/visit.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/setting.h"
#include "cli/remote.h"
#include "control/server.h"
#include "fabric/hostlist.h"

enum { LISTING_SECONDS = 30, ATTEMPTS = 20, RETRY_US = 100000 };

const char *weft_member_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

json_int_t weft_member_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

// Relays.

static const char *place_of(const weft_relay *relay) {
    return relay->host ?: "this host";
}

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
                  (weft_relay){host ? weft_copy_text(host) : NULL, process, ends[0]});
    return failure;
}

// A relay ends when its input does. One that has not answered may still be logging in.
static void end_relay(weft_visit *visit, size_t index) {
    weft_relay *relay = &visit->relays.items[index];
    close(relay->socket);
    if (visit->deadline && weft_now() >= visit->deadline)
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

// A rank opens each list with a null.
static void drop_nulls(json_t *value) {
    const char *key;
    size_t index;
    json_t *member;
    if (json_is_null(json_array_get(value, 0)))
        json_array_remove(value, 0);
    json_array_foreach (value, index, member)
        drop_nulls(member);
    json_object_foreach (value, key, member)
        drop_nulls(member);
}

// A program may give its communicators and phases names that are not UTF-8.
static json_t *parse_answers(char *text) {
    json_t *answers = json_loads(text, 0, NULL);
    for (char *at = text; !answers && *at; at++)
        *at = isascii(*at) ? *at : '?';
    answers = answers ?: json_loads(text, 0, NULL);
    drop_nulls(answers);
    return answers;
}

static int hear(const weft_visit *visit, const weft_relay *relay, json_t **answers) {
    for (char *text; (text = weft_read_until(relay->socket, '\n', -1, visit->deadline));) {
        char *mark = strstr(text, WEFT_RELAY_MARK);
        if (mark)
            mark[strcspn(mark, "\n")] = '\0';
        *answers = mark ? parse_answers(mark + strlen(WEFT_RELAY_MARK)) : NULL;
        free(text);
        if (*answers)
            return WEFT_OK;
    }
    if (visit->deadline && weft_now() >= visit->deadline)
        return weft_fail(WEFT_ERR_OTHER, "the ranks on %s did not answer in time", place_of(relay));
    return weft_fail(WEFT_ERR_OTHER, "cannot reach %s%s", place_of(relay),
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

static int take_first_host(void *hosts, const char *name) {
    json_object_set_new(hosts, name, json_true());
    return WEFT_ERR_OTHER;
}

static const json_t *job_with_id(const json_t *jobs, const char *id) {
    size_t index;
    json_t *job;
    json_array_foreach (jobs, index, job) {
        if (!strcmp(weft_member_text(job, "id"), id))
            return job;
    }
    return NULL;
}

static void default_rsh(const char *command) {
    if (*command && !weft_setting("WEFT_RSH", NULL))
        setenv("WEFT_RSH", command, true);
}

// Each job gets the key "via" if it was found on another host.
static int list_host(weft_visit *visit, const char *host, bool follow, json_t *jobs) {
    json_t *found = NULL, *job;
    size_t index;
    WEFT_TRY(start_relay(visit, host, NULL));
    int failure = hear(visit, visit->relays.items, &found);
    end_relays(visit);
    json_array_foreach (found, index, job) {
        if (host)
            json_object_set_new(job, "via", json_string(host));
        if (failure || job_with_id(jobs, weft_member_text(job, "id")))
            continue;
        // A keeper stands in for a job whose ranks have all left this host.
        const char *forward = json_string_value(json_object_get(job, "forward"));
        if (forward)
            default_rsh(weft_member_text(job, "rsh"));
        if (!forward)
            json_array_append(jobs, job);
        else if (follow && list_host(visit, forward, false, jobs))
            fprintf(stderr, "weft: %s\n", weft_error_text());
    }
    json_decref(found);
    return failure;
}

static bool is_called(const json_t *job, const char *name) {
    return !strcmp(weft_member_text(job, "name"), name) ||
           !strcmp(weft_member_text(job, "id"), name);
}

static bool has_job(const json_t *jobs, const char *name) {
    for (size_t i = 0; name && i < json_array_size(jobs); i++) {
        if (is_called(json_array_get(jobs, i), name))
            return true;
    }
    return false;
}

// Goes no further than this host if the job called `name` is here.
static int list_jobs(const weft_arguments *arguments, weft_visit *visit, const char *name,
                     json_t *jobs) {
    char *rsh = weft_remote_shell();
    default_rsh(rsh);
    free(rsh);
    const char *host = weft_option_text(arguments, "host", NULL);
    WEFT_TRY(list_host(visit, host, true, jobs));
    if (host || has_job(jobs, name))
        return WEFT_OK;

    json_t *hosts = json_object(), *unused;
    char *prefix = weft_format(WEFT_SIGNPOST_PREFIX, geteuid());
    int failure = weft_sockets_each(prefix, read_signpost, hosts);
    free(prefix);
    weft_hostlist_each(weft_setting("SLURM_JOB_NODELIST", ""), take_first_host, hosts);
    json_object_foreach (hosts, host, unused) {
        if (!failure && !has_job(jobs, name) && list_host(visit, host, true, jobs))
            fprintf(stderr, "weft: %s\n", weft_error_text());
    }
    json_decref(hosts);
    return failure;
}

static int set_deadline(const weft_arguments *arguments, double seconds, weft_visit *visit) {
    WEFT_TRY(weft_option_number(arguments, "timeout", 0.001, 1e9, &seconds));
    visit->deadline = seconds ? weft_deadline(seconds) : 0;
    return WEFT_OK;
}

int weft_jobs_list(const weft_arguments *arguments, json_t *jobs) {
    weft_visit visit = {0};
    WEFT_TRY(set_deadline(arguments, LISTING_SECONDS, &visit));
    int failure = list_jobs(arguments, &visit, NULL, jobs);
    weft_visit_close(&visit);
    return failure;
}

static int pick_job(const json_t *jobs, const char *name, json_t **picked) {
    size_t index;
    json_t *job;
    json_array_foreach (jobs, index, job) {
        if (!is_called(job, name))
            continue;
        if (*picked)
            return weft_fail(WEFT_ERR_INPUT,
                             "several jobs are called '%s'; give an id, such as %s or %s", name,
                             weft_member_text(*picked, "id"), weft_member_text(job, "id"));
        *picked = json_incref(job);
    }
    if (!*picked)
        return weft_fail(WEFT_ERR_INPUT,
                         "you have no running job called '%s' here; `weft ps` lists them, and "
                         "--host looks elsewhere",
                         name);
    if (strcmp(weft_member_text(*picked, "version"), WEFT_VERSION))
        return weft_fail(WEFT_ERR_OTHER, "'%s' runs on Weft %s; use the `weft` of that release",
                         name, weft_member_text(*picked, "version"));
    return WEFT_OK;
}

// Visits.

static json_t *list_by_rank(const weft_visit *visit) {
    json_t *list = json_array();
    for (json_int_t i = 0; i < weft_member_number(visit->job, "ranks"); i++)
        json_array_append_new(list, json_null());
    return list;
}

// Two names may lead to one host, whose second relay is then of no use.
static int collect(weft_visit *visit, size_t first, json_t *by_rank) {
    for (size_t i = first; i < visit->relays.count;) {
        json_t *answers, *answer;
        size_t index;
        WEFT_TRY(hear(visit, &visit->relays.items[i], &answers));
        bool repeated = false;
        json_array_foreach (answers, index, answer) {
            size_t rank = (size_t)weft_member_number(answer, "rank");
            repeated |= json_is_object(json_array_get(by_rank, rank));
            json_array_set(by_rank, rank, answer);
        }
        json_decref(answers);
        if (repeated)
            end_relay(visit, i);
        else
            i++;
    }
    return WEFT_OK;
}

static int ask(weft_visit *visit, const char *verb, const char *argument, json_t *by_rank) {
    char *request = weft_format("%s %s", verb, argument);
    for (size_t i = 0; i < visit->relays.count; i++)
        send(visit->relays.items[i].socket, request, strlen(request) + 1, MSG_NOSIGNAL);
    free(request);
    return collect(visit, 0, by_rank);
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

int weft_visit_ask(weft_visit *visit, const char *verb, const char *argument, json_t **answers) {
    json_t *by_rank = list_by_rank(visit);
    int failure = ask(visit, verb, argument, by_rank) ?: check_answers(by_rank);
    if (answers && !failure)
        *answers = by_rank;
    else
        json_decref(by_rank);
    return failure;
}

static int reach_other_hosts(weft_visit *visit, json_t *hellos) {
    size_t known = (size_t)weft_member_number(visit->job, "rank"), rank;
    char number[24];
    snprintf(number, sizeof number, "%zu", known);
    json_t *answers = list_by_rank(visit), *started = json_object(), *host;
    int failure = ask(visit, "hosts", number, answers);
    const json_t *hosts = json_object_get(json_array_get(answers, known), "hosts");
    json_array_foreach (hosts, rank, host) {
        const char *name = json_string_value(host);
        if (failure || !json_is_null(json_array_get(hellos, rank)) ||
            json_object_get(started, name) || !strcmp(name, weft_member_text(visit->job, "host")))
            continue;
        json_object_set_new(started, name, json_true());
        failure = start_relay(visit, name, weft_member_text(visit->job, "id"));
    }
    json_decref(answers);
    json_decref(started);
    return failure ?: collect(visit, 1, hellos);
}

// Ranks finish MPI_Init at slightly different moments, so one that is missing is tried again.
static int reach_ranks(weft_visit *visit) {
    const char *via = json_string_value(json_object_get(visit->job, "via"));
    for (int attempt = 1;; attempt++) {
        json_t *hellos = list_by_rank(visit);
        int failure = start_relay(visit, via, weft_member_text(visit->job, "id"))
                          ?: collect(visit, 0, hellos);
        if (!failure && check_answers(hellos))
            failure = reach_other_hosts(visit, hellos);
        int missing = failure ? WEFT_OK : check_answers(hellos);
        // Whichever rank was found first, the keeper that leads moves is at rank 0's home.
        json_t *home = json_object_get(json_array_get(hellos, 0), "home");
        if (home)
            json_object_set(visit->job, "home", home);
        json_decref(hellos);
        if (!missing || attempt == ATTEMPTS)
            return failure ?: missing;
        end_relays(visit);
        usleep(RETRY_US);
    }
}

int weft_visit_open(const weft_arguments *arguments, double seconds, weft_visit *visit) {
    *visit = (weft_visit){0};
    WEFT_TRY(set_deadline(arguments, seconds, visit));
    weft_allow_descriptors();
    const char *name = arguments->operands[0];
    json_t *jobs = json_array();
    int failure = list_jobs(arguments, visit, name, jobs) ?: pick_job(jobs, name, &visit->job);
    json_decref(jobs);
    WEFT_TRY(failure);
    default_rsh(weft_member_text(visit->job, "rsh"));
    return reach_ranks(visit);
}

int weft_visit_ask_keeper(weft_visit *visit, const char *request, json_t **answer) {
    const char *home = json_string_value(json_object_get(visit->job, "home"));
    if (!home)
        return weft_fail(WEFT_ERR_OTHER,
                         "the ranks of '%s' cannot move: start it with WEFT_MIGRATE=1",
                         weft_member_text(visit->job, "name"));
    end_relays(visit);
    visit->deadline = 0; // the keeper sees to the time-out
    char own[HOST_NAME_MAX + 1] = "", id[32];
    gethostname(own, sizeof own - 1);
    snprintf(id, sizeof id, WEFT_RELAY_KEEPER "%s", weft_member_text(visit->job, "id"));
    json_t *hello = NULL, *answers = NULL;
    int failure = start_relay(visit, strcmp(home, own) ? home : NULL, id)
                      ?: hear(visit, visit->relays.items, &hello);
    if (!failure) {
        send(visit->relays.items->socket, request, strlen(request) + 1, MSG_NOSIGNAL);
        failure = hear(visit, visit->relays.items, &answers);
    }
    if (!failure && !json_array_size(answers))
        failure = weft_fail(WEFT_ERR_OTHER, "the job has ended");
    failure = failure ?: check_answers(answers);
    *answer = failure ? NULL : json_incref(json_array_get(answers, 0));
    json_decref(hello);
    json_decref(answers);
    return failure;
}

void weft_visit_close(weft_visit *visit) {
    end_relays(visit);
    free(visit->relays.items);
    json_decref(visit->job);
}
