// The start and end of MPI in a process, where modules and control are wired into the engine.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "boot/boot.h"
#include "control/choice/steer.h"
#include "control/control.h"
#include "control/report/journal.h"
#include "engine/channel/stack.h"
#include "engine/coll/batch.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/engine.h"
#include "engine/host/topology.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "modules/modules.h"
#include "mpi/attribute.h"
#include "mpi/chapter.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/process/imports.h"
#include "mpi/process/process.h"

int weft_process_rank = -1;
weft_owner weft_environment;

// Any thread may read these at any time; a set flag publishes the state that it describes.
static atomic_bool initialized, finalized;

static int users; // MPI_Init, and each session
static enum { IDLE, STARTING, RUNNING, ENDED } engine_state;
static bool used_sessions;
static pid_t joined_process;
static int thread_level = MPI_THREAD_SINGLE;
static pthread_t main_thread;
static weft_info *launch;

typedef int finaliser(void);
static WEFT_ARRAY(finaliser *) hooks;

__attribute__((constructor)) static void predefine_launch(void) {
    launch = weft_info_new();
    weft_handle_predefine(&weft_info_table, WEFT_NUMBER(MPI_INFO_ENV), launch, NULL);
}

const char *weft_initial_errhandler(void) {
    return weft_setting("WEFT_INITIAL_ERRHANDLER", "mpi_errors_are_fatal");
}

void weft_abort(int status) {
    fflush(NULL);
    weft_journals_save();
    if (weft_process_rank >= 0 && engine_state != ENDED)
        weft_boot_abort(status);
    weft_boot_give_up(status);
    _exit(status);
}

static void report_panic(const char *message) {
    fprintf(stderr, "weft: rank %d: %s\n", weft_self.boot.rank, message);
    weft_abort(1);
}

void weft_at_finalize(int (*hook)(void)) {
    for (size_t index = 0; index < hooks.count; index++)
        if (hooks.items[index] == hook)
            return;
    WEFT_PUSH(hooks, hook);
}

const char *weft_thread_level_name(int level) {
    switch (level) {
    case MPI_THREAD_SINGLE:
        return "MPI_THREAD_SINGLE";
    case MPI_THREAD_FUNNELED:
        return "MPI_THREAD_FUNNELED";
    case MPI_THREAD_SERIALIZED:
        return "MPI_THREAD_SERIALIZED";
    case MPI_THREAD_MULTIPLE:
        return "MPI_THREAD_MULTIPLE";
    default:
        return NULL;
    }
}

int weft_universe_size(void) {
    return weft_self.boot.universe > 0 ? weft_self.boot.universe : weft_self.boot.size;
}

static void predefine_attributes(void) {
    weft_owner *owner = &weft_environment;
    weft_attribute_predefine(owner, MPI_TAG_UB, WEFT_TAG_LIMIT);
    weft_attribute_predefine(owner, MPI_HOST, MPI_PROC_NULL);
    weft_attribute_predefine(owner, MPI_IO, MPI_ANY_SOURCE);
    weft_attribute_predefine(owner, MPI_WTIME_IS_GLOBAL, false);
    weft_note_last_code();
    if (weft_self.boot.program >= 0)
        weft_attribute_predefine(owner, MPI_APPNUM, weft_self.boot.program);
    weft_attribute_predefine(owner, MPI_UNIVERSE_SIZE, weft_universe_size());
}

static int start_engine(void) {
    if (!weft_errhandler_named(weft_initial_errhandler()))
        return weft_fail(WEFT_ERR_INPUT, "WEFT_INITIAL_ERRHANDLER must be mpi_errors_are_fatal, "
                                         "mpi_errors_abort or mpi_errors_return");
    weft_panic_handler = report_panic;
    weft_modules_register();
    WEFT_TRY(weft_control_prepare());
    WEFT_TRY(weft_engine_start());
    joined_process = getpid();
    weft_process_rank = weft_self.boot.rank;
    predefine_attributes();
    const char *warning;
    WEFT_TRY(weft_batches_start(&warning));
    if (warning)
        fprintf(stderr, "weft: rank %d: %s\n", weft_self.boot.rank, warning);
    return weft_control_start();
}

static int stop_engine(void) {
    WEFT_TRY(weft_control_stop());
    WEFT_TRY(weft_engine_stop());
    weft_batches_stop();
    engine_state = ENDED;
    return WEFT_OK;
}

// A job cannot be joined twice, so a program that may begin another session stays in until it ends.
static void stop_at_exit(void) {
    if (users || engine_state != RUNNING || getpid() != joined_process)
        return;
    bool locked = weft_enter();
    if (stop_engine())
        report_panic(weft_error_text());
    weft_leave(locked);
}

// A frame's handler may be the first to need lz4 or hwloc, and cannot release the lock to load
// them. Whatever needs a library that is missing reports that. The same goes for the list of
// network interfaces.
static void admit_threads(void) {
    weft_thread_multiple = true;
    for (int i = 0; i < weft_filter_slot.count; i++) {
        const weft_filter *filter = (const weft_filter *)weft_filter_slot.modules[i];
        if (filter->prepare)
            (void)filter->prepare();
    }
    for (int i = 0; i < weft_transport_slot.count; i++) {
        const weft_transport *transport = (const weft_transport *)weft_transport_slot.modules[i];
        if (transport->look_ahead)
            transport->look_ahead();
    }
    weft_place_now();
}

int weft_process_join(int level, bool session) {
    if (level == MPI_THREAD_MULTIPLE && !weft_threaded)
        weft_threaded = true;
    while (engine_state == STARTING) { // in another thread, whose waits release the lock
        weft_unlock();
        sched_yield();
        weft_lock();
    }
    if (engine_state == ENDED)
        return weft_fail(WEFT_ERR_OTHER, "this process has left its job: to use sessions after "
                                         "MPI_Finalize, begin one before it");
    if (engine_state == IDLE) {
        engine_state = STARTING;
        int error = start_engine();
        engine_state = weft_process_rank < 0 ? IDLE : RUNNING;
        WEFT_TRY(error);
    }
    if (level == MPI_THREAD_MULTIPLE && !weft_thread_multiple)
        admit_threads();
    // A program that can begin a session may do so for the first time after MPI_Finalize.
    if (!used_sessions && (session || weft_program_imports("MPI_Session_init")))
        used_sessions = !atexit(stop_at_exit);
    users++;
    return WEFT_OK;
}

int weft_process_leave(void) {
    if (--users)
        return WEFT_OK;
    while (hooks.count)
        WEFT_TRY(hooks.items[--hooks.count]());
    return used_sessions ? WEFT_OK : stop_engine();
}

static weft_comm *predefine_comm(MPI_Comm handle, const char *name, const char *pset,
                                 uint64_t context) {
    WEFT_SCOPED_GROUP *group = weft_pset_group(pset);
    weft_comm *comm = weft_comm_create(group, NULL, context);
    weft_comm_adopt(comm, weft_handle_predefine(&weft_comm_table, WEFT_NUMBER(handle), comm, name));
    weft_give_text(comm->name, sizeof comm->name, name);
    weft_steer_comm(comm);
    return comm;
}

static int mpi_init_thread(const int *count, char ***arguments, int required, int *provided) {
    if (initialized)
        return weft_fail(WEFT_ERR_OTHER, "MPI may be initialised only once");
    if (!weft_thread_level_name(required))
        return weft_fail(WEFT_ERR_ARG, "%d is not a level of thread support", required);
    WEFT_TRY(weft_process_join(required, false));
    thread_level = required;
    main_thread = pthread_self();
    weft_comm *world =
        predefine_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", "mpi://WORLD", WEFT_CONTEXT_WORLD);
    predefine_comm(MPI_COMM_SELF, "MPI_COMM_SELF", "mpi://SELF", WEFT_CONTEXT_SELF);
    weft_describe_launch(launch, count && arguments ? *count : 0, arguments ? *arguments : NULL);
    weft_info_set_number(launch, "maxprocs", weft_self.boot.size);
    weft_info_set(launch, "host", weft_self.host);
    weft_info_set(launch, "thread_level", weft_thread_level_name(required));
    WEFT_TRY(weft_meet_parent(world));
    if (provided)
        *provided = required;
    initialized = true;
    return WEFT_OK;
}

static int mpi_finalize(void) {
    weft_owner *self, *world;
    WEFT_TRY(WEFT_TAKE(weft_comm_table, MPI_COMM_SELF, owner, self));
    WEFT_TRY(WEFT_TAKE(weft_comm_table, MPI_COMM_WORLD, owner, world));
    if (self->clearing || world->clearing) // a delete function has called this from within itself
        return WEFT_OK;
    WEFT_TRY(weft_attributes_clear(self));
    WEFT_TRY(weft_attributes_clear(world));
    WEFT_TRY(weft_comm_handle_free(self));
    WEFT_TRY(weft_comm_handle_free(world));
    WEFT_TRY(weft_process_leave());
    finalized = true;
    return WEFT_OK;
}

static int abort_job(int status) {
    fprintf(stderr, "weft: rank %d: the program called MPI_Abort with the code %d\n",
            WEFT_MAX(weft_process_rank, 0), status);
    weft_abort(status);
}

#include "api/process.inc"
