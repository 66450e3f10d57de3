#include "base/array.h"
#include "cli/keeper/keeper.h"

enum { MOST_STRANGERS = 256, STRANGERS_WAIT_MS = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for what the rank has published
static WEFT_ARRAY(weft_keeper_note) published;
static _Atomic bool renewed, finished;
static _Atomic int strangers; // connections that have not yet proved themselves
static weft_addresses own;
static int listener;

void weft_directory_renew(void) {
    renewed = true;
}

void weft_directory_invite(weft_invitation *invitation) {
    invitation->identity = weft_self;
    invitation->address = own;
}

int weft_directory_dial(int rank, int *link) {
    weft_addresses address;
    char value[WEFT_BOOT_VALUE];
    size_t bytes = sizeof value;
    WEFT_TRY(weft_boot_get(rank, "keeper", value, &bytes));
    WEFT_TRY(weft_address_read(&address, value, bytes));
    return weft_link_dial(&address, rank, link);
}

static weft_keeper_note *entry_for(const char *key) {
    for (size_t i = 0; i < published.count; i++)
        if (!strcmp(published.items[i].key, key))
            return &published.items[i];
    return NULL;
}

// The secret is needed only at the start, and never goes to another keeper.
static int put(const weft_keeper_note *note) {
    pthread_mutex_lock(&lock);
    weft_keeper_note *entry = entry_for(note->key);
    if (entry)
        *entry = *note;
    else if (strcmp(note->key, "secret"))
        WEFT_PUSH(published, *note);
    pthread_mutex_unlock(&lock);
    return renewed ? WEFT_OK : weft_boot_put(note->key, note->value, note->bytes);
}

static int look_up(weft_keeper_note *note) {
    pthread_mutex_lock(&lock);
    const weft_keeper_note *entry = entry_for(note->key);
    if (entry)
        *note = *entry;
    pthread_mutex_unlock(&lock);
    return entry ? WEFT_OK : weft_fail(WEFT_ERR_OTHER, "it has published none");
}

static int ask_keeper(int rank, weft_keeper_note *note) {
    int link;
    WEFT_TRY(weft_directory_dial(rank, &link));
    weft_link_tell(link, WEFT_LINK_NOTE, note);
    int failure = weft_link_hear(link, WEFT_LINK_NOTE, note);
    close(link);
    return failure;
}

static int get(weft_keeper_note *note) {
    if (renewed)
        return ask_keeper(note->number, note);
    size_t bytes = note->bytes;
    int failure = weft_boot_get(note->number, note->key, note->value, &bytes);
    note->bytes = (uint32_t)bytes;
    return failure;
}

static void answer(weft_pipe pipe, weft_keeper_note *note, int failure) {
    weft_note_set_failure(note, failure);
    weft_keeper_send((int)pipe, note, sizeof *note);
}

static void await_readable(int descriptor) {
    poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1);
}

// The job must not end during a move: a rank that resumes asks the others' keepers for addresses.
static void *fence(void *unused) {
    weft_steps_begin();
    weft_steps_end();
    answer(WEFT_PIPE_FENCES, &(weft_keeper_note){0}, weft_boot_fence(await_readable));
    return unused;
}

static void *request_move(void *request) {
    weft_keeper_note *note = request;
    int failure = ask_keeper(0, note);
    note->kind = WEFT_NOTE_MOVE;
    answer(WEFT_PIPE_ORDERS, note, failure);
    free(note);
    return NULL;
}

static void *watch_launcher(void *unused) {
    poll(&(struct pollfd){weft_self.boot.lifeline, POLLRDHUP, 0}, 1, -1);
    if (!finished)
        _exit(1);
    return unused;
}

static int start(weft_keeper_note *note) {
    WEFT_TRY(weft_boot_start(&weft_self.boot));
    memcpy(note->value, &weft_self.boot, sizeof weft_self.boot);
    if (weft_self.boot.lifeline >= 0)
        weft_keeper_thread(watch_launcher, NULL);
    gethostname(weft_self.host, sizeof weft_self.host - 1);
    WEFT_TRY(weft_address_bind_wide(&listener, &own));
    if (listen(listener, MOST_STRANGERS))
        return weft_fail(WEFT_ERR_SYSTEM, "the keeper cannot listen: %m");
    char value[WEFT_BOOT_VALUE];
    size_t bytes;
    weft_address_write(&own, value, &bytes);
    return weft_boot_put("keeper", value, bytes);
}

// A keeper's first note says why it has dialled; so does a new warden's.
static void *attend(void *connection) {
    int link = (int)(intptr_t)connection;
    bool known = weft_link_admit(link);
    strangers--;
    weft_link_frame *frame = known ? weft_alloc(sizeof *frame) : NULL;
    weft_keeper_note *note = known && weft_link_receive(link, frame) ? &frame->note : NULL;
    if (note && frame->header.kind == WEFT_LINK_READY) {
        link = weft_shipping_welcome(link, note) ? -1 : link;
    } else if (note && note->kind >= WEFT_STEP_PREPARE) {
        weft_steps_serve(link, note);
    } else if (note) {
        if (note->kind == WEFT_NOTE_MOVE)
            weft_leader_move(note);
        else
            weft_note_set_failure(note, look_up(note));
        weft_link_tell(link, WEFT_LINK_NOTE, note);
    }
    if (link >= 0)
        close(link);
    free(frame);
    return NULL;
}

static _Noreturn void *admit(void *unused) {
    (void)unused;
    for (;;) {
        await_readable(listener);
        int link = strangers < MOST_STRANGERS ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        strangers += link >= 0;
        if (link >= 0)
            weft_keeper_thread(attend, (void *)(intptr_t)link);
        else
            poll(NULL, 0, STRANGERS_WAIT_MS);
    }
}

static void learn_identity(const weft_keeper_note *note) {
    weft_identity identity;
    memcpy(&identity, note->value, sizeof identity);
    memcpy(weft_self.secret, identity.secret, sizeof identity.secret);
    memcpy(weft_self.host, identity.host, sizeof identity.host);
    weft_self.job = identity.job;
    weft_keeper_thread(admit, NULL);
    if (!weft_self.boot.rank)
        weft_leader_open_door();
}

void weft_directory_serve(weft_keeper_note *request) {
    switch (request->kind) {
    case WEFT_NOTE_START:
        return answer(WEFT_PIPE_ANSWERS, request, start(request));
    case WEFT_NOTE_PUT:
        return answer(WEFT_PIPE_ANSWERS, request, put(request));
    case WEFT_NOTE_GET:
        return answer(WEFT_PIPE_ANSWERS, request, get(request));
    case WEFT_NOTE_FENCE:
        return weft_keeper_thread(fence, NULL);
    case WEFT_NOTE_FINISH:
        finished = true;
        weft_boot_finish();
        return answer(WEFT_PIPE_ANSWERS, request, WEFT_OK);
    case WEFT_NOTE_ABORT:
        weft_boot_abort(request->number);
    case WEFT_NOTE_IDENTITY:
        return learn_identity(request);
    case WEFT_NOTE_MOVE:
        return weft_keeper_thread(request_move,
                                  memcpy(weft_alloc(sizeof *request), request, sizeof *request));
    default:
        return weft_steps_done(request);
    }
}
