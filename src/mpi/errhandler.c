// Error handlers: which one an error goes to, and what it does there.
#include <stdio.h>
#include <strings.h>

#include "base/base.h"
#include "base/error.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/errors.h"
#include "mpi/process/process.h"

struct weft_errhandler {
    weft_owner *owner;         // its users are the program's handles, and the objects that have it
    const weft_handles *table; // the sort of object that it is for; NULL if predefined
    weft_callback *function;
    weft_language language;
    // A C++ library either has the function called by a relay, or gives it a state.
    void (*relay)(int sort, void *handle, int *code, weft_callback *function);
    bool stateful;
    void *state;
    void (*destroy)(void *state);
};

static weft_errhandler fatal, aborting, returning;

static _Thread_local struct {
    weft_errhandler *handler;
    uint32_t handle;
} blamed;

// Files have a default of their own, which is set through MPI_FILE_NULL.
static weft_owner no_file = {.table = &weft_file_table, .handle = WEFT_NUMBER(MPI_FILE_NULL)};

__attribute__((constructor)) static void predefine_handlers(void) {
    weft_handles *table = &weft_errhandler_table;
    fatal.owner = weft_handle_predefine(table, WEFT_NUMBER(MPI_ERRORS_ARE_FATAL), &fatal, NULL);
    aborting.owner = weft_handle_predefine(table, WEFT_NUMBER(MPI_ERRORS_ABORT), &aborting, NULL);
    returning.owner =
        weft_handle_predefine(table, WEFT_NUMBER(MPI_ERRORS_RETURN), &returning, NULL);
    no_file.errhandler = &returning;
#ifndef MPI_ABI
    // MPI::ERRORS_THROW_EXCEPTIONS, for which the C++ library throws once the call has returned.
    static weft_errhandler throwing;
    throwing.owner = weft_handle_predefine(table, 0x54000002, &throwing, NULL);
#endif
}

weft_errhandler *weft_errhandler_hold(weft_errhandler *handler) {
    if (handler && handler->table)
        handler->owner->users++;
    return handler;
}

void weft_errhandler_release(weft_errhandler *handler) {
    if (!handler || !handler->table)
        return;
    if (handler->owner->users == 1 && handler->destroy)
        handler->destroy(handler->state);
    weft_handle_free(handler->owner);
}

weft_errhandler *weft_file_errhandler(void) {
    return no_file.errhandler;
}

weft_errhandler *weft_errhandler_named(const char *name) {
    if (strcasecmp(name, "mpi_errors_are_fatal") == 0)
        return &fatal;
    if (strcasecmp(name, "mpi_errors_abort") == 0)
        return &aborting;
    if (strcasecmp(name, "mpi_errors_return") == 0)
        return &returning;
    return NULL;
}

// An object that was never given a handler has the initial one.
static weft_errhandler *handler_of(const weft_owner *owner) {
    if (owner && owner->errhandler)
        return owner->errhandler;
    if (owner && owner->table == &weft_window_table)
        return &fatal;
    return weft_errhandler_named(weft_initial_errhandler()) ?: &fatal;
}

// The standard raises errors that belong to no object on MPI_COMM_SELF. Before MPI 4 it said
// MPI_COMM_WORLD, which serves programs that have left MPI_COMM_SELF alone.
static const weft_owner *default_owner(void) {
    const weft_owner *self = weft_find_owner(&weft_comm_table, WEFT_NUMBER(MPI_COMM_SELF));
    if (self && self->errhandler)
        return self;
    return weft_find_owner(&weft_comm_table, WEFT_NUMBER(MPI_COMM_WORLD));
}

// The number by which MPICH's C++ binding knows the sort of object.
static int relay_sort(const weft_errhandler *handler) {
    enum { OF_COMM, OF_FILE, OF_WINDOW };
    if (handler->table == &weft_file_table)
        return OF_FILE;
    return handler->table == &weft_window_table ? OF_WINDOW : OF_COMM;
}

// Gives up a reference to the handler, whose function may change the code. A narrower handle is
// read from the start of a wide one.
static int invoke(weft_errhandler *handler, uint32_t number, int code, const char *message) {
    if (handler == &fatal || handler == &aborting) {
        fprintf(stderr, "weft: %s\n", message);
        weft_abort((weft_error_class(code) & 0xff) ?: 1);
    }
    uintptr_t handle = weft_callers_handle(number, handler->language);
    if (handler->function && handler->relay)
        handler->relay(relay_sort(handler), &handle, &code, handler->function);
    else if (handler->stateful)
        ((void (*)(uintptr_t, int, void *))handler->function)(handle, code, handler->state);
    else if (handler->function)
        ((void (*)(void *, int *, ...))handler->function)(&handle, &code);
    weft_errhandler_release(handler);
    return code;
}

void weft_blame(const weft_owner *owner) {
    if (!owner || blamed.handler)
        return;
    blamed.handle = owner->handle;
#ifndef MPI_ABI
    // Programs built with MPICH may count on this for an object that never had a handler.
    if (!owner->errhandler &&
        (owner->table == &weft_comm_table || owner->table == &weft_window_table))
        owner = weft_find_owner(&weft_comm_table, MPI_COMM_WORLD);
#endif
    blamed.handler = weft_errhandler_hold(handler_of(owner));
}

int weft_raise(int kind, const char *call, const weft_handles *table, uint32_t handle) {
    const weft_owner *owner = table ? weft_find_owner(table, handle) : NULL;
    if (!owner)
        owner = table == &weft_file_table ? &no_file : default_owner();
    weft_blame(owner);
    weft_errhandler *handler = blamed.handler ? blamed.handler : handler_of(NULL);
    blamed.handler = NULL;
    char message[MPI_MAX_ERROR_STRING];
    weft_describe_error(message, kind, call);
    return invoke(handler, blamed.handle, weft_error_code(kind, call), message);
}

static int create_errhandler(const weft_handles *table, weft_callback *function,
                             MPI_Errhandler *result) {
    WEFT_TRY(WEFT_NEED(function));
    weft_errhandler *handler = weft_alloc(sizeof *handler);
    *handler = (weft_errhandler){.owner = weft_handle_new(&weft_errhandler_table, handler),
                                 .table = table,
                                 .function = function,
                                 .language = weft_take_language()};
    handler->owner->detail = handler;
    *result = WEFT_HANDLE(MPI_Errhandler, handler->owner->handle);
    return WEFT_OK;
}

static int create_stateful(const weft_handles *table, weft_callback *function, void *destroy,
                           void *state, MPI_Errhandler *result) {
    WEFT_TRY(create_errhandler(table, function, result));
    weft_errhandler *handler = weft_entry_of(&weft_errhandler_table, WEFT_NUMBER(*result))->object;
    handler->stateful = true;
    handler->state = state;
    handler->destroy = destroy;
    return WEFT_OK;
}

int weft_errhandler_check(const weft_errhandler *handler, const weft_handles *table) {
    if (handler->table && handler->table != table)
        return weft_fail(WEFT_ERR_ARG, "the handler is for a %s, not a %s", handler->table->noun,
                         table->noun);
    return WEFT_OK;
}

static int mpi_set_errhandler(weft_owner *owner, weft_errhandler *handler) {
    WEFT_TRY(weft_errhandler_check(handler, owner->table));
    weft_errhandler *old = owner->errhandler;
    owner->errhandler = weft_errhandler_hold(handler);
    weft_errhandler_release(old);
    return WEFT_OK;
}

// A handler keeps its handle for as long as anything uses it, so that programs can compare them.
static int mpi_get_errhandler(const weft_owner *owner, MPI_Errhandler *result) {
    *result = WEFT_HANDLE(MPI_Errhandler, weft_errhandler_hold(handler_of(owner))->owner->handle);
    return WEFT_OK;
}

static int mpi_call_errhandler(const weft_owner *owner, int code) {
    char text[MPI_MAX_ERROR_STRING], message[2 * MPI_MAX_ERROR_STRING];
    weft_error_string(code, text);
    snprintf(message, sizeof message, "rank %d: the program raised error %d on a %s: %s",
             weft_process_rank, code, owner->table->noun, text);
    invoke(weft_errhandler_hold(handler_of(owner)), owner->handle, code, message);
    return WEFT_OK;
}

#include "api/errhandler.inc"
