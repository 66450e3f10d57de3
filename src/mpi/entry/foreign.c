#include "mpi/entry/foreign.h"

#include <stdlib.h>

#include "base/base.h"
#include "engine/core/request.h"
#include "mpi/chapter.h"
#include "mpi/errors.h"
#include "mpi/request.h"

_Thread_local weft_language weft_caller_language;

int weft_raise_foreign(int kind, const char *call) {
    bool locked = weft_enter();
    int code = weft_raise(kind, call, NULL, 0);
    weft_leave(locked);
    return code;
}

typedef struct {
    weft_request *outer;
    void (*action)(void *context);
    void *context;
} appendix;

static void run_appendix(weft_request *inner) {
    appendix last = *(appendix *)inner->owner;
    free(inner->owner);
    last.action(last.context);
    weft_request_include(last.outer, inner, true);
    weft_request_step(last.outer);
}

void weft_request_append(MPI_Request *handle, void (*action)(void *), void *context) {
    bool locked = weft_enter();
    weft_request *inner = weft_request_numbered(WEFT_NUMBER(*handle));
    appendix *last = weft_alloc(sizeof *last);
    *last = (appendix){weft_request_create(&weft_plain_class, inner->comm), action, context};
    *handle = weft_request_handle(last->outer);
    weft_request_then(inner, run_appendix, last);
    weft_leave(locked);
}
