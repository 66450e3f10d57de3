// How a program steers Weft: the functions of weft.h, and a communicator's hints.
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "control/choice/change.h"
#include "control/choice/choose.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "control/command/migration.h"
#include "control/control.h"
#include "control/policy/rule.h"
#include "engine/core/lock.h"
#include "engine/core/slot.h"
#include "engine/peer/group.h"
#include "modules/modules.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/process/process.h"
#include "weft.h"

// Like MPI's calls that may come at any time, these always take the lock.
static int enter(void) {
    weft_lock();
    weft_modules_register();
    return weft_control_prepare();
}

static int leave(int error, const char *call) {
    int code = weft_error_code(error == WEFT_ERR_INPUT ? WEFT_ERR_ARG : error, call);
    weft_unlock();
    return code;
}

// Makes the call between those two, and gives MPI's code for its outcome.
#define STEER(call)                                                                                \
    ({                                                                                             \
        int error_ = enter();                                                                      \
        if (!error_)                                                                               \
            error_ = (call);                                                                       \
        leave(error_, __func__);                                                                   \
    })

static int take_comm(MPI_Comm handle, weft_comm **comm) {
    uint32_t number = weft_callers_number((uintptr_t)handle);
    return WEFT_TAKE(weft_comm_table, number, object, *comm);
}

static int set_for_process(const char *rules) {
    WEFT_TRY(WEFT_NEED(rules));
    return weft_change_now(rules, "weft_set", NULL);
}

int weft_set(const char *rules) {
    return STEER(set_for_process(rules));
}

static int set_for_comm(MPI_Comm handle, const char *rules) {
    weft_comm *comm;
    WEFT_TRY(take_comm(handle, &comm));
    WEFT_TRY(WEFT_REQUIRE(!comm->local, COMM, "comm may not be an intercommunicator"));
    WEFT_TRY(WEFT_NEED(rules));
    return weft_change_now(rules, "weft_comm_set", comm);
}

int weft_comm_set(MPI_Comm comm, const char *rules) {
    return STEER(set_for_comm(comm, rules));
}

int weft_set_phase(const char *phase) {
    return STEER(weft_change_phase(NULL, phase ? phase : ""));
}

int weft_set_class(const char *service) {
    return STEER(weft_change_class(NULL, service ? service : weft_class_names[0]));
}

int weft_set_policy(weft_policy_function *function, void *context) {
    return STEER(weft_change_callback((weft_callback_policy){function, context}));
}

static int get(MPI_Comm handle, int rank, const char *name, size_t bytes, const char **module) {
    weft_comm *comm;
    const weft_slot *slot;
    WEFT_TRY(take_comm(handle, &comm));
    WEFT_TRY(WEFT_REQUIRE(name && module, ARG, "slot or module is NULL"));
    WEFT_TRY(weft_slot_parse(name, &slot));
    if (weft_slot_scope(slot) & (WEFT_OF_COMMUNICATOR | WEFT_OF_PROCESS))
        rank = 0;
    if (rank < 0 || rank >= comm->remote->size)
        return weft_bad_rank(WEFT_ERR_RANK, "rank", rank, comm->remote->size);
    *module = weft_module_in_use(slot, comm, weft_group_peer(comm->remote, rank), bytes)->name;
    return WEFT_OK;
}

int weft_get(MPI_Comm comm, int rank, const char *slot, size_t bytes, const char **module) {
    return STEER(get(comm, rank, slot, bytes, module));
}

static int migrate(int count, const int ranks[], const char *host, int flags) {
    WEFT_TRY(WEFT_REQUIRE(ranks && host, ARG, "ranks or host is NULL"));
    return weft_migration_ask(count, ranks, host, flags & WEFT_MIGRATE_FORCE);
}

int weft_migrate(int count, const int ranks[], const char *host, int flags) {
    return STEER(migrate(count, ranks, host, flags));
}

int weft_topology_epoch(void) {
    return weft_migration_epoch;
}

int weft_set_topology_callback(weft_topology_function *function, void *context) {
    return STEER(weft_migration_watch(function, context));
}

// A wrong hint must not end a program that works without it, so it earns only a warning.
void weft_comm_steer_by_hints(weft_comm *comm, const weft_info *info, weft_info *kept) {
    static const char prefix[] = "weft_";
    for (int i = 0; i < info->count; i++) {
        const struct weft_info_entry *hint = &info->entries[i];
        if (strncmp(hint->key, prefix, strlen(prefix)))
            continue;
        int error = weft_change_named(hint->key + strlen(prefix), hint->value, "a hint", comm);
        if (!error) {
            weft_info_set(kept, hint->key, hint->value);
            continue;
        }
        weft_note_refusal(error);
        if (!comm->rank)
            fprintf(stderr, "weft: rank %d: the hint %s is ignored: %s\n", weft_process_rank,
                    hint->key, weft_error_text());
    }
}
