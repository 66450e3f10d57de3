// The PMI-1 server. A request that makes no sense ends the job, since its sender would otherwise
// wait for ever.
#include <search.h>
#include <sys/epoll.h>

#include "base/processors.h"
#include "cli/mpiexec/job.h"

// A rank that has gone is judged when it is reaped, so a reply that fails is no error here.
#define REPLY(rank, ...) ((void)weft_pmi_send((rank)->stream.descriptor, __VA_ARGS__), WEFT_OK)

// An entry of a tree is its key and its value, one string after the other.
static int compare_keys(const void *first, const void *second) {
    return strcmp(first, second);
}

static const char *look_up(void *const *tree, const char *key) {
    char **entry = tfind(key, tree, compare_keys);
    return entry ? *entry + strlen(key) + 1 : NULL;
}

static void store(void **tree, const char *key, const char *value) {
    char *added = weft_format("%s%c%s", key, '\0', value);
    char **entry = tsearch(added, tree, compare_keys);
    if (!entry)
        weft_panic("out of memory");
    if (*entry != added)
        free(*entry);
    *entry = added;
}

static int need(const char *line, const char *name, char *value, size_t room) {
    if (!weft_pmi_text(line, name, value, room))
        return weft_fail(WEFT_ERR_INPUT, "its %s is missing or too long", name);
    return WEFT_OK;
}

static int serve_init(weft_job *job, weft_rank *rank, const char *line) {
    (void)job;
    bool known = weft_pmi_is(line, "pmi_version", "1");
    rank->initialized = true;
    rank->finalized = false;
    return REPLY(rank, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d", known ? 0 : -1);
}

static int serve_put(weft_job *job, weft_rank *rank, const char *line) {
    char key[WEFT_PMI_KEY], value[WEFT_PMI_VALUE];
    WEFT_TRY(need(line, "key", key, sizeof key));
    WEFT_TRY(need(line, "value", value, sizeof value));
    store(&job->values, key, value);
    return REPLY(rank, "cmd=put_result rc=0 msg=success");
}

static int serve_get(weft_job *job, weft_rank *rank, const char *line) {
    char key[WEFT_PMI_KEY];
    WEFT_TRY(need(line, "key", key, sizeof key));
    const char *value = look_up(&job->values, key);
    if (!value)
        return REPLY(rank, "cmd=get_result rc=-1 msg=key_not_found");
    return REPLY(rank, "cmd=get_result rc=0 msg=success value=%s", value);
}

void weft_check_barrier(weft_job *job) {
    if (job->absent && job->in_barrier)
        weft_job_end(job, 1, "rank %d has exited, but other ranks wait for it in %s",
                     job->absent->number, job->absent->initialized ? "MPI" : "MPI_Init");
}

static int serve_barrier(weft_job *job, weft_rank *rank, const char *line) {
    (void)line;
    if (rank->in_barrier)
        return weft_fail(WEFT_ERR_INPUT, "it is in the barrier already");
    rank->in_barrier = true;
    if (++job->in_barrier < job->size) {
        weft_check_barrier(job);
        return WEFT_OK;
    }
    job->in_barrier = 0;
    for (weft_rank *member = job->ranks; member < job->ranks + job->size; member++) {
        member->in_barrier = false;
        weft_pmi_send(member->stream.descriptor, "cmd=barrier_out");
    }
    return WEFT_OK;
}

static int serve_finalize(weft_job *job, weft_rank *rank, const char *line) {
    (void)job, (void)line;
    rank->finalized = true;
    return REPLY(rank, "cmd=finalize_ack");
}

static int serve_abort(weft_job *job, weft_rank *rank, const char *line) {
    int status = 1;
    weft_pmi_integer(line, "exitcode", &status);
    weft_job_end(job, status & 0xff, "rank %d aborted the job with status %d", rank->number,
                 status);
    return WEFT_OK;
}

static const struct {
    const char *command;
    int (*serve)(weft_job *job, weft_rank *rank, const char *line);
} requests[] = {
    {"init", serve_init},          {"put", serve_put},           {"get", serve_get},
    {"barrier_in", serve_barrier}, {"finalize", serve_finalize}, {"abort", serve_abort},
};

// Programs take a universe no larger than their world to mean that they cannot spawn.
static int universe_size(const weft_job *job) {
    int processors = weft_processor_count();
    return job->launch->universe ?: processors > job->size ? processors : -1;
}

static int answer_question(const weft_job *job, const weft_rank *rank, const char *command) {
    if (!strcmp(command, "get_my_kvsname"))
        return REPLY(rank, "cmd=my_kvsname kvsname=weft");
    if (!strcmp(command, "get_appnum"))
        return REPLY(rank, "cmd=appnum appnum=%d", rank->program);
    if (!strcmp(command, "get_universe_size"))
        return REPLY(rank, "cmd=universe_size size=%d", universe_size(job));
    if (!strcmp(command, "get_maxes"))
        return REPLY(rank, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d", WEFT_PMI_NAME,
                     WEFT_PMI_KEY, WEFT_PMI_VALUE);
    return weft_fail(WEFT_ERR_INPUT, "there is no such command");
}

static int serve_line(weft_job *job, weft_rank *rank, const char *line) {
    char command[WEFT_PMI_KEY];
    WEFT_TRY(need(line, "cmd", command, sizeof command));
    for (size_t i = 0; i < WEFT_COUNT(requests); i++) {
        if (!strcmp(command, requests[i].command))
            return requests[i].serve(job, rank, line);
    }
    return answer_question(job, rank, command);
}

void weft_serve(weft_job *job, weft_rank *rank) {
    weft_pmi_stream *stream = &rank->stream;
    for (bool arrived = true; arrived && stream->descriptor >= 0;) {
        int failure = weft_pmi_receive(stream, &arrived);
        for (const char *line; !failure && (line = weft_pmi_line(stream));)
            failure = serve_line(job, rank, line);
        if (failure == WEFT_ERR_INPUT)
            weft_job_end(job, 1, "rank %d sent a bad PMI request: %s", rank->number,
                         weft_error_text());
        if (failure) {
            epoll_ctl(job->events, EPOLL_CTL_DEL, stream->descriptor, NULL);
            close(stream->descriptor);
            stream->descriptor = -1;
        }
    }
}
