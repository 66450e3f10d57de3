#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "boot/boot.h"
#include "boot/proxy.h"
#include "engine/core/identity.h"
#include "launch/proxy/link.h"
#include "launch/proxy/proxy.h"
#include "modules/transport/net/address.h"

_Atomic bool weft_directory_renewed;
static _Atomic bool finished; // tells watch_launcher that a hang-up is no longer a failure
static weft_listener listener;

int weft_directory_dial(int rank, int *link) {
    weft_addresses address;
    char value[WEFT_BOOT_VALUE];
    size_t bytes = sizeof value;
    WEFT_TRY(weft_boot_get(rank, "proxy", value, &bytes));
    WEFT_TRY(weft_address_read(&address, value, bytes));
    return weft_link_dial(&address, rank, link);
}

static int ask_proxy(int rank, weft_proxy_message *message) {
    int link;
    WEFT_TRY(weft_directory_dial(rank, &link));
    weft_link_tell(link, message);
    int failure = weft_link_hear(link, message) ?: weft_proxy_failure(message);
    close(link);
    return failure;
}

static void *watch_launcher(void *unused) {
    poll(&(struct pollfd){weft_self.boot.lifeline, POLLRDHUP, 0}, 1, -1);
    if (!finished)
        _exit(1);
    return unused;
}

static int start(weft_proxy_message *message) {
    WEFT_TRY(weft_boot_start(&weft_self.boot));
    memcpy(message->value, &weft_self.boot, sizeof weft_self.boot);
    if (weft_self.boot.lifeline >= 0)
        weft_proxy_thread(watch_launcher, NULL);
    gethostname(weft_self.host, sizeof weft_self.host - 1);
    WEFT_TRY(weft_address_bind_wide(&listener.socket, &weft_proxy_address));
    char value[WEFT_BOOT_VALUE];
    size_t bytes;
    weft_address_write(&weft_proxy_address, value, &bytes);
    return weft_boot_put("proxy", value, bytes);
}

static int get(weft_proxy_message *message) {
    if (weft_directory_renewed && message->number != weft_self.boot.rank)
        return ask_proxy(message->number, message);
    size_t bytes = message->bytes;
    int failure = weft_boot_get(message->number, message->key, message->value, &bytes);
    message->bytes = (uint32_t)bytes;
    return failure;
}

// The job's secret is the start of a value that rank 0 publishes. The proxies put their own there,
// and keep it from the ranks, whose memory travels in the clear.
static int exchange_secret(weft_proxy_message *message) {
    if (message->kind == WEFT_PROXY_GET) {
        WEFT_TRY(get(message));
    } else {
        if (getentropy(message->value, WEFT_SECRET_BYTES))
            return weft_fail(WEFT_ERR_SYSTEM, "cannot draw the job's secret: %m");
        WEFT_TRY(weft_boot_put(message->key, message->value, message->bytes));
    }
    memcpy(weft_self.secret, message->value, WEFT_SECRET_BYTES);
    memset(message->value, 0, WEFT_SECRET_BYTES);
    weft_proxy_send(WEFT_LINK_SECRET, weft_self.secret, WEFT_SECRET_BYTES);
    return WEFT_OK;
}

static int serve(weft_proxy_message *message) {
    if (!strcmp(message->key, "secret"))
        return exchange_secret(message);
    switch (message->kind) {
    case WEFT_PROXY_START:
        return start(message);
    case WEFT_PROXY_PUT:
        if (!weft_directory_renewed)
            return weft_boot_put(message->key, message->value, message->bytes);
        weft_boot_remember(message->key, message->value, message->bytes);
        return WEFT_OK;
    case WEFT_PROXY_GET:
        return get(message);
    case WEFT_PROXY_FENCE:
        // The job must not end during a move: a rank that resumes asks other proxies for addresses.
        weft_steps_begin();
        weft_steps_end();
        return weft_boot_fence(NULL);
    case WEFT_PROXY_FINISH:
        finished = true;
        weft_boot_finish();
        return WEFT_OK;
    default:
        return weft_self.boot.rank ? ask_proxy(0, message) : weft_reception_move(message);
    }
}

static void *answer(void *request) {
    WEFT_SCOPED weft_proxy_message *message = request;
    int kind = message->kind,
        pipe = kind == WEFT_PROXY_FENCE ? WEFT_PIPE_FENCES : WEFT_PIPE_ANSWERS;
    weft_proxy_set_failure(message, serve(message));
    message->kind = kind;
    weft_proxy_send(kind == WEFT_PROXY_MOVE ? WEFT_PIPE_ORDERS : pipe, message, sizeof *message);
    return NULL;
}

// The first message says why another proxy or a shim has dialled. The secret is needed only at the
// start, and never goes to either.
static void serve_caller(int link) {
    weft_proxy_message message;
    if (weft_link_hear(link, &message) || !strcmp(message.key, "secret"))
        return;
    if (message.kind == WEFT_PROXY_SHIM) {
        weft_shipping_welcome(link, &message);
    } else if (message.kind == WEFT_PROXY_CALL_OFF) {
        weft_steps_call_off(message.move);
    } else if (message.kind >= WEFT_STEP_PREPARE) {
        weft_steps_serve(link, &message);
    } else if (message.kind == WEFT_PROXY_GET || message.kind == WEFT_PROXY_MOVE) {
        weft_proxy_set_failure(&message, serve(&message));
        weft_link_tell(link, &message);
    }
}

static void learn_identity(const weft_proxy_message *message) {
    memcpy(weft_self.host, message->host, sizeof weft_self.host);
    weft_self.job = message->serial;
    listener.admit = weft_link_admit;
    listener.serve = serve_caller;
    weft_proxy_open_listener(&listener);
    if (!weft_self.boot.rank)
        weft_reception_open_listener();
}

void weft_directory_serve(const weft_proxy_message *request) {
    if (request->kind == WEFT_PROXY_IDENTITY)
        learn_identity(request);
    else if (request->kind == WEFT_PROXY_DONE)
        weft_steps_done(request);
    else
        weft_proxy_thread(answer, memcpy(weft_alloc(sizeof *request), request, sizeof *request));
}
