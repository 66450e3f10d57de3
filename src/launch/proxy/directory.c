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

static int ask_proxy(int rank, weft_proxy_message *note) {
    int link;
    WEFT_TRY(weft_directory_dial(rank, &link));
    weft_link_tell(link, note);
    int failure = weft_link_hear(link, note) ?: weft_note_failure(note);
    close(link);
    return failure;
}

static void *watch_launcher(void *unused) {
    poll(&(struct pollfd){weft_self.boot.lifeline, POLLRDHUP, 0}, 1, -1);
    if (!finished)
        _exit(1);
    return unused;
}

static int start(weft_proxy_message *note) {
    WEFT_TRY(weft_boot_start(&weft_self.boot));
    memcpy(note->value, &weft_self.boot, sizeof weft_self.boot);
    if (weft_self.boot.lifeline >= 0)
        weft_proxy_thread(watch_launcher, NULL);
    gethostname(weft_self.host, sizeof weft_self.host - 1);
    WEFT_TRY(weft_address_bind_wide(&listener.socket, &weft_proxy_address));
    char value[WEFT_BOOT_VALUE];
    size_t bytes;
    weft_address_write(&weft_proxy_address, value, &bytes);
    return weft_boot_put("proxy", value, bytes);
}

static int get(weft_proxy_message *note) {
    if (weft_directory_renewed && note->number != weft_self.boot.rank)
        return ask_proxy(note->number, note);
    size_t bytes = note->bytes;
    int failure = weft_boot_get(note->number, note->key, note->value, &bytes);
    note->bytes = (uint32_t)bytes;
    return failure;
}

// The job's secret is the start of a value that rank 0 publishes. The proxies put their own there,
// and keep it from the ranks, whose memory travels in the clear.
static int exchange_secret(weft_proxy_message *note) {
    if (note->kind == WEFT_PROXY_GET) {
        WEFT_TRY(get(note));
    } else {
        if (getentropy(note->value, WEFT_SECRET_BYTES))
            return weft_fail(WEFT_ERR_SYSTEM, "cannot draw the job's secret: %m");
        WEFT_TRY(weft_boot_put(note->key, note->value, note->bytes));
    }
    memcpy(weft_self.secret, note->value, WEFT_SECRET_BYTES);
    memset(note->value, 0, WEFT_SECRET_BYTES);
    weft_proxy_send(WEFT_LINK_SECRET, weft_self.secret, WEFT_SECRET_BYTES);
    return WEFT_OK;
}

static int serve(weft_proxy_message *note) {
    if (!strcmp(note->key, "secret"))
        return exchange_secret(note);
    switch (note->kind) {
    case WEFT_PROXY_START:
        return start(note);
    case WEFT_PROXY_PUT:
        if (!weft_directory_renewed)
            return weft_boot_put(note->key, note->value, note->bytes);
        weft_boot_remember(note->key, note->value, note->bytes);
        return WEFT_OK;
    case WEFT_PROXY_GET:
        return get(note);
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
        return weft_self.boot.rank ? ask_proxy(0, note) : weft_reception_move(note);
    }
}

static void *answer(void *request) {
    WEFT_SCOPED weft_proxy_message *note = request;
    int kind = note->kind, pipe = kind == WEFT_PROXY_FENCE ? WEFT_PIPE_FENCES : WEFT_PIPE_ANSWERS;
    weft_note_set_failure(note, serve(note));
    note->kind = kind;
    weft_proxy_send(kind == WEFT_PROXY_MOVE ? WEFT_PIPE_ORDERS : pipe, note, sizeof *note);
    return NULL;
}

// The first note says why another proxy or an agent has dialled. The secret is needed only at the
// start, and never goes to either.
static void serve_caller(int link) {
    weft_proxy_message note;
    if (weft_link_hear(link, &note) || !strcmp(note.key, "secret"))
        return;
    if (note.kind == WEFT_PROXY_AGENT) {
        weft_shipping_welcome(link, &note);
    } else if (note.kind == WEFT_PROXY_CALL_OFF) {
        weft_steps_call_off(note.move);
    } else if (note.kind >= WEFT_STEP_PREPARE) {
        weft_steps_serve(link, &note);
    } else if (note.kind == WEFT_PROXY_GET || note.kind == WEFT_PROXY_MOVE) {
        weft_note_set_failure(&note, serve(&note));
        weft_link_tell(link, &note);
    }
}

static void learn_identity(const weft_proxy_message *note) {
    memcpy(weft_self.host, note->host, sizeof weft_self.host);
    weft_self.job = note->serial;
    listener.admit = weft_link_admit;
    listener.serve = serve_caller;
    weft_proxy_open_listener(&listener);
    if (!weft_self.boot.rank)
        weft_reception_open_listener();
}

void weft_directory_serve(const weft_proxy_message *request) {
    if (request->kind == WEFT_PROXY_ABORT)
        weft_boot_abort(request->number);
    else if (request->kind == WEFT_PROXY_IDENTITY)
        learn_identity(request);
    else if (request->kind == WEFT_PROXY_DONE)
        weft_steps_done(request);
    else
        weft_proxy_thread(answer, memcpy(weft_alloc(sizeof *request), request, sizeof *request));
}
