#include "engine/core/request.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/core/identity.h"

const weft_request_class weft_plain_class = {0};

weft_request_pool weft_requests;
weft_request weft_request_finished = {
    .active = true,
    .class = &weft_plain_class,
    .entry.envelope = {.source = WEFT_ANY_SOURCE, .tag = WEFT_ANY_TAG}};

weft_request *weft_requests_grow(void) {
    uint32_t first = weft_requests.count;
    uint32_t blocks = first / WEFT_REQUEST_BLOCK;
    if (first == 1u << WEFT_REQUEST_INDEX_BITS)
        weft_panic("%u requests are outstanding, which is the limit; complete or free some", first);
    weft_request *block = weft_alloc_zero(WEFT_REQUEST_BLOCK, sizeof *block);
    bool is_power_of_two = (blocks & (blocks - 1)) == 0; // or zero
    if (is_power_of_two)
        weft_requests.blocks = weft_resize(weft_requests.blocks, 2 * blocks + 1, sizeof block);
    weft_requests.blocks[blocks] = block;
    weft_requests.count += WEFT_REQUEST_BLOCK;
    // Index 0 is left to weft_request_finished.
    for (int i = WEFT_REQUEST_BLOCK - 1; i >= (first ? 0 : 1); i--) {
        block[i].index = first + (uint32_t)i;
        block[i].owner = weft_requests.spare;
        weft_requests.spare = &block[i];
    }
    return weft_requests.spare;
}

void weft_request_fail(weft_request *request, int kind) {
    if (!kind || request->error)
        return;
    request->error = kind;
    request->reason = weft_copy_text(weft_error_text());
}

int weft_request_take_error(weft_request *request) {
    if (!request->error)
        return WEFT_OK;
    int kind = weft_fail(request->error, "%s", request->reason);
    free(request->reason);
    request->reason = NULL;
    request->error = WEFT_OK;
    return kind;
}

void weft_request_then(weft_request *request, void (*then)(weft_request *), void *owner) {
    request->owner = owner;
    if (request->steps)
        request->then = then;
    else
        then(request);
}

size_t weft_requests_abandoned;

static void release_abandoned(weft_request *request) {
    weft_requests_abandoned--;
    weft_request_release(request);
}

// A legal program may need any number outstanding, so the allowance doubles when none finishes.
void weft_requests_pace(const size_t *outstanding) {
    enum { FIRST_ALLOWANCE = 8192, PATIENCE_NS = 250000000 };
    static size_t allowance = FIRST_ALLOWANCE;
    if (weft_likely(*outstanding <= allowance))
        return;
    uint64_t deadline = weft_now() + PATIENCE_NS;
    WEFT_WAIT_UNTIL(*outstanding <= allowance || weft_now() > deadline);
    if (*outstanding > allowance)
        allowance = 2 * *outstanding;
}

void weft_request_release(weft_request *request) {
    if (request == &weft_request_finished)
        return;
    if (request->steps) {
        request->generation++; // the user's handle is stale from now on
        request->then = release_abandoned;
        weft_requests_abandoned++;
        return;
    }
    if (request->class->destroy)
        request->class->destroy(request);
    if (request->data.type)
        weft_type_release(request->data.type);
    free(request->reason);
    request->reason = NULL;
    request->error = WEFT_OK;
    request->data.type = NULL;
    weft_request_recycle(request);
}

int weft_request_wait(weft_request *request) {
    WEFT_WAIT_FOR(request, !request->steps);
    int error = weft_request_take_error(request);
    weft_request_release(request);
    return error;
}
