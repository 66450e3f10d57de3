#include "mpi/entry/object.h"
#include "base/error.h"
#include "control/choice/steer.h"
#include "datatype/op.h"
#include "datatype/predefined.h"
#include "datatype/type.h"
#include "engine/core/identity.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "mpi/attribute.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/handle.h"

static weft_owner *predefined_types[WEFT_TYPE_COUNT];

__attribute__((constructor)) static void predefine_objects(void) {
    static const struct {
        MPI_Datatype handle;
        const char *name;
    } types[WEFT_TYPE_COUNT] = {
#define X(name, index, ...) [index] = {MPI_##name, "MPI_" #name},
        WEFT_PREDEFINED_TYPES(X)
#undef X
    };
    for (int index = 0; index < WEFT_TYPE_COUNT; index++)
        if (types[index].name && types[index].handle != MPI_DATATYPE_NULL)
            predefined_types[index] =
                weft_handle_predefine(&weft_type_table, WEFT_NUMBER(types[index].handle),
                                      &weft_types[index], types[index].name);
#define X(name)                                                                                    \
    weft_handle_predefine(&weft_op_table, WEFT_NUMBER(MPI_##name), &weft_ops[WEFT_OP_##name], NULL);
    WEFT_PREDEFINED_OPS(X)
#undef X
    static weft_group empty = {.rank = WEFT_UNDEFINED, .stride = 1, .references = 1};
    weft_handle_predefine(&weft_group_table, WEFT_NUMBER(MPI_GROUP_EMPTY), &empty, NULL);
}

static void release_comm_owner(weft_comm *comm) {
    weft_steer_forget(comm);
    weft_owner_free(comm->owner);
}

void weft_comm_adopt(weft_comm *comm, weft_owner *owner) {
    comm->owner = owner;
    comm->release_owner = release_comm_owner;
}

weft_owner *weft_comm_owner(weft_comm *comm) {
    if (!comm->owner)
        weft_comm_adopt(comm, weft_owner_new(&weft_comm_table));
    return comm->owner;
}

MPI_Comm weft_comm_handle(weft_comm *comm) {
    if (!comm)
        return MPI_COMM_NULL;
    weft_owner *owner = weft_comm_owner(comm);
    if (!owner->users)
        weft_steer_comm(comm);
    return WEFT_HANDLE(MPI_Comm, owner->users ? owner->handle : weft_owner_open(owner, comm));
}

int weft_comm_handle_free(weft_owner *owner) {
    if (owner->clearing)
        return WEFT_OK;
    weft_comm *comm = weft_object_of(owner);
    WEFT_TRY(weft_attributes_clear(owner));
    weft_steer_forget(comm);
    weft_owner_close(owner);
    weft_comm_release(comm);
    return WEFT_OK;
}

MPI_Group weft_group_handle(weft_group *group) {
    if (!group)
        return MPI_GROUP_NULL;
    if (!group->size) {
        weft_group_release(group);
        return MPI_GROUP_EMPTY;
    }
    if (!group->owner) {
        group->owner = weft_owner_new(&weft_group_table);
        group->release_owner = weft_owner_free;
    }
    return WEFT_HANDLE(MPI_Group, weft_owner_open(group->owner, group));
}

weft_owner *weft_type_owner(const weft_type *type) {
    if (type->predefined)
        return predefined_types[weft_type_index(type)];
    if (!type->owner) {
        ((weft_type *)type)->owner = weft_owner_new(&weft_type_table);
        ((weft_type *)type)->release_owner = weft_owner_free;
    }
    return type->owner;
}

MPI_Datatype weft_type_handle(const weft_type *type) {
    weft_owner *owner = type ? weft_type_owner(type) : NULL;
    if (!owner)
        return MPI_DATATYPE_NULL;
    return WEFT_HANDLE(MPI_Datatype,
                       type->predefined ? owner->handle : weft_owner_open(owner, (void *)type));
}

int weft_type_handle_free(weft_owner *owner) {
    const weft_type *type = weft_object_of(owner);
    bool freed_already = !owner->users || (owner->clearing && owner->users == 1);
    if (freed_already)
        return WEFT_OK;
    if (owner->users == 1)
        WEFT_TRY(weft_attributes_clear(owner));
    weft_owner_close(owner);
    weft_type_release(type);
    return WEFT_OK;
}
