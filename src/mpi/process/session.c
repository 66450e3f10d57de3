// Sessions and process sets. Each session counts as a user of the one engine.
#include <strings.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/core/identity.h"
#include "engine/peer/group.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/process/process.h"
#include "mpi/request.h"

static const char *const psets[] = {"mpi://WORLD", "mpi://SELF"};

weft_group *weft_pset_group(const char *name) {
    if (!strcasecmp(name, psets[0]))
        return weft_group_range(0, 1, weft_self.boot.size);
    return strcasecmp(name, psets[1]) ? NULL : weft_group_range(weft_self.boot.rank, 1, 1);
}

// With no level asked for, a session is safe under any use of threads.
static int take_level(const weft_info *info, int *level) {
    static const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                                 MPI_THREAD_MULTIPLE};
    const char *name = weft_info_get(info, "thread_level");
    for (size_t index = 0; index < WEFT_COUNT(levels); index++) {
        *level = levels[index];
        if (name && !strcasecmp(name, weft_thread_level_name(*level)))
            return WEFT_OK;
    }
    return WEFT_REQUIRE(!name, ARG, "'%s' is not a level of thread support", name);
}

static int begin_session(MPI_Info info_handle, weft_errhandler *handler, MPI_Session *session) {
    const weft_info *info = NULL;
    int level;
    if (info_handle != MPI_INFO_NULL)
        WEFT_TRY(WEFT_TAKE(weft_info_table, info_handle, object, info));
    WEFT_TRY(WEFT_NEED(session));
    WEFT_TRY(take_level(info, &level));
    WEFT_TRY(weft_process_join(level, true));
    weft_owner *owner = weft_handle_new(&weft_session_table, NULL);
    owner->errhandler = weft_errhandler_hold(handler);
    owner->hints = weft_info_new();
    weft_info_set(owner->hints, "thread_level", weft_thread_level_name(level));
    weft_give_memory_kinds(owner->hints);
    *session = WEFT_HANDLE(MPI_Session, owner->handle);
    return WEFT_OK;
}

static int mpi_session_init(MPI_Info info, weft_errhandler *handler, MPI_Session *session) {
    if (handler)
        WEFT_TRY(weft_errhandler_check(handler, &weft_session_table));
    int error = begin_session(info, handler, session);
    if (error)
        weft_blame(&(weft_owner){.handle = WEFT_NUMBER(MPI_SESSION_NULL), .errhandler = handler});
    return error;
}

static int mpi_session_finalize(weft_owner *session) {
    WEFT_TRY(weft_buffer_detach(session, &(void *){NULL}, &(int64_t){0}));
    WEFT_TRY(weft_process_leave());
    weft_handle_free(session);
    return WEFT_OK;
}

static int mpi_session_get_nth_pset(int index, int *room, char *name) {
    if (index >= (int)WEFT_COUNT(psets))
        return weft_fail(WEFT_ERR_ARG, "there is no process set %d", index);
    weft_give_sized_text(name, room, psets[index]);
    return WEFT_OK;
}

static int take_pset(const char *name, weft_group **group) {
    *group = weft_pset_group(name);
    return WEFT_REQUIRE(*group, ARG, "there is no process set '%s'", name);
}

static int mpi_group_from_session_pset(const weft_owner *session, const char *name,
                                       weft_group **group) {
    WEFT_TRY(take_pset(name, group));
    (*group)->session = session->handle;
    return WEFT_OK;
}

static int mpi_session_get_pset_info(const char *name, weft_info **info) {
    WEFT_SCOPED_GROUP *group = NULL;
    WEFT_TRY(take_pset(name, &group));
    *info = weft_info_new();
    weft_info_set_number(*info, "mpi_size", group->size);
    return WEFT_OK;
}

#include "api/session.inc"
