// Dynamic processes. Every way of meeting gives the two leaders a socket, over which they introduce
// their groups. A spawned job connects to a port that its parent has opened for the purpose.
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/words.h"
#include "boot/spawn.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/port.h"
#include "mpi/attribute.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"
#include "mpi/info.h"
#include "mpi/process/process.h"
#include "mpi/process/spawn_hints.h"

_Static_assert(WEFT_PORT_NAME <= MPI_MAX_PORT_NAME, "a port's name must fit");

static uint32_t parent_handle; // stale once the program has freed it

// `socket` and `error` matter only at the root, which closes the socket.
static int meet(weft_comm *comm, int root, int socket, int error, weft_comm **made) {
    error = weft_comm_meet(&(weft_meeting){comm, root, .socket = socket}, error, made);
    if (socket >= 0)
        close(socket);
    return error;
}

static int open_port(char *name) {
    weft_at_finalize(weft_ports_close);
    return weft_port_open(name);
}

static int call_port(const char *name, const weft_info *info, int *socket) {
    double seconds = 180;
    const char *hint = weft_info_get(info, "timeout");
    WEFT_TRY(weft_setting_number("WEFT_CONNECT_TIMEOUT", &seconds));
    if (hint && weft_parse_number(hint, &seconds))
        return weft_fail(WEFT_ERR_INFO_VALUE, "the hint 'timeout': %s", weft_error_text());
    return weft_port_connect(name, seconds, socket);
}

static int meet_at_port(const char *name, const weft_info *info, int root, weft_comm *comm,
                        weft_comm **made, bool accepting) {
    int socket = -1, error = WEFT_OK;
    if (comm->rank == root)
        error = accepting ? weft_port_accept(name, -1, &socket) : call_port(name, info, &socket);
    return meet(comm, root, socket, error, made);
}

static int mpi_comm_join(int socket, weft_comm **made) {
    int type = 0;
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (type != SOCK_STREAM)
        return weft_fail(WEFT_ERR_ARG, "descriptor %d is not a stream socket", socket);
    WEFT_SCOPED_GROUP *group = weft_group_range(weft_self.boot.rank, 1, 1);
    WEFT_SCOPED_COMM *alone = weft_comm_create(group, NULL, weft_context_mint());
    return weft_comm_meet(&(weft_meeting){alone, .socket = socket}, WEFT_OK, made);
}

static bool has_pending_messages(const weft_comm *comm) {
    for (uint32_t index = 1; index < weft_requests.count; index++) {
        const weft_request *request = weft_request_at(index);
        if (request->class == &weft_message_class && request->steps && request->comm == comm)
            return true;
    }
    return false;
}

static int mpi_comm_disconnect(weft_owner *owner) {
    if (owner->clearing)
        return WEFT_OK;
    weft_comm *comm = weft_object_of(owner);
    WEFT_TRY(weft_attributes_clear(owner)); // their callbacks may still communicate
    WEFT_WAIT_UNTIL(!has_pending_messages(comm));
    WEFT_TRY(weft_barrier(comm));
    weft_spawned_jobs_reap();
    return weft_comm_handle_free(owner);
}

// The command line for mpiexec, less the options that every spawned job has.
typedef struct {
    weft_words words; // owned
    int64_t ranks;
} order;

static void add_program(order *wanted, const char *command, char *const *arguments, int ranks,
                        const weft_info *info) {
    if (!ranks)
        return;
    if (wanted->ranks)
        weft_words_add(&wanted->words, weft_copy_text(WEFT_NEXT_PROGRAM));
    wanted->ranks += ranks;
    weft_words_add(&wanted->words, weft_format("-n=%d", ranks));
    // The universe holds both jobs. Programs take one that their world fills to forbid spawning.
    int64_t universe = WEFT_MAX(weft_universe_size(), weft_self.boot.size + wanted->ranks);
    weft_words_add(&wanted->words, weft_format("-usize=%lld", (long long)universe));
    weft_add_spawn_options(&wanted->words, info);
    weft_words_add(&wanted->words, weft_copy_text("--"));
    weft_words_add(&wanted->words, weft_copy_text(command));
    for (; arguments && *arguments; arguments++)
        weft_words_add(&wanted->words, weft_copy_text(*arguments));
}

static int run_mpiexec(const order *wanted, const char *port, weft_spawned_job *job) {
    WEFT_WITHOUT_LOCK;
    return weft_boot_spawn(&wanted->words, port, job);
}

static int fail_ended_early(const weft_spawned_job *job) {
    WEFT_WITHOUT_LOCK;
    int status = weft_spawned_job_wait(job);
    return weft_fail(WEFT_ERR_SPAWN,
                     "the new job ended with status %d before it had finished MPI_Init", status);
}

static int start_job(const order *wanted, int *socket) {
    char port[WEFT_PORT_NAME];
    weft_spawned_job job;
    if (wanted->ranks < 1 || wanted->ranks > INT32_MAX)
        return weft_fail(WEFT_ERR_ARG, "cannot spawn %lld processes", (long long)wanted->ranks);
    weft_spawned_jobs_reap();
    WEFT_TRY(weft_port_open(port));
    int error = run_mpiexec(wanted, port, &job);
    if (!error) {
        error = weft_port_accept(port, job.socket, socket);
        if (!error && *socket < 0)
            error = fail_ended_early(&job);
        else
            weft_spawned_job_keep(&job);
    }
    weft_port_close(port);
    return error;
}

static int add_programs(order *wanted, int count, char **commands, char ***arguments,
                        const int *ranks, const MPI_Info *infos) {
    WEFT_TRY(WEFT_NEED_ARRAY(commands, count));
    WEFT_TRY(WEFT_NEED_ARRAY(infos, count));
    for (int i = 0; i < count; i++) {
        const weft_info *info = NULL;
        WEFT_TRY(WEFT_NEED(commands[i]));
        WEFT_TRY(WEFT_NATURAL(ranks[i], ARG));
        if (infos[i] != MPI_INFO_NULL)
            WEFT_TRY(WEFT_TAKE(weft_info_table, infos[i], object, info));
        add_program(wanted, commands[i], arguments ? arguments[i] : NULL, ranks[i], info);
    }
    return WEFT_OK;
}

static int mpi_comm_spawn_multiple(int count, char **commands, char ***arguments, const int *ranks,
                                   const MPI_Info *infos, int root, weft_comm *comm,
                                   weft_comm **made, int *codes) {
    order wanted = {0};
    int socket = -1, error = WEFT_OK;
    if (comm->rank == root)
        error = add_programs(&wanted, count, commands, arguments, ranks, infos)
                    ?: start_job(&wanted, &socket);
    weft_words_free(&wanted.words);
    error = meet(comm, root, socket, error, made);
    if (error && error != WEFT_ERR_SPAWN)
        return error;
    WEFT_TRY(weft_bcast(comm, &wanted.ranks, sizeof wanted.ranks, root));
    for (int i = 0; codes != MPI_ERRCODES_IGNORE && i < wanted.ranks; i++)
        codes[i] = error ? weft_callers_class(MPI_ERR_SPAWN) : MPI_SUCCESS;
    return error;
}

int weft_meet_parent(weft_comm *world) {
    const char *port = weft_setting("WEFT_PARENT", NULL);
    if (!port || weft_setting("WEFT_BOOT", NULL)) // a spawned rank's own child inherits the port
        return WEFT_OK;
    weft_comm *parent;
    int socket = -1, error = world->rank ? WEFT_OK : weft_port_connect(port, 0, &socket);
    if (meet(world, 0, socket, error, &parent))
        return weft_fail(WEFT_ERR_SPAWN, "cannot reach the parent job: %s", weft_error_text());
    weft_give_text(parent->name, sizeof parent->name, "MPI_COMM_PARENT");
    weft_comm_owner(parent)->name = weft_copy_text(parent->name);
    parent_handle = WEFT_NUMBER(weft_comm_handle(parent));
    return WEFT_OK;
}

static void comm_get_parent(MPI_Comm *parent) {
    bool open = parent_handle && weft_find_owner(&weft_comm_table, parent_handle);
    *parent = open ? WEFT_HANDLE(MPI_Comm, parent_handle) : MPI_COMM_NULL;
}

#include "api/dynamic.inc"
