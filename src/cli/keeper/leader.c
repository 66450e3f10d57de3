// To `weft`, the first keeper looks like one more rank (control/server.h). Its one request is a
// JSON object with "ranks", "host", "force" and "timeout". A move goes on even if its visitor hangs
// up.

#include "base/local_socket.h"
#include "cli/commands/steering/visit.h"
#include "cli/install.h"
#include "cli/keeper/keeper.h"
#include "control/server.h"

static int take(weft_keeper_note *note, weft_note_kind step) {
    static uint64_t serial;
    note->kind = (int32_t)step;
    note->serial = ++serial;
    return weft_steps_take(note);
}

// Each of these steps gets what is left of the time.
static int take_by(weft_keeper_note *note, weft_note_kind step, uint64_t deadline) {
    uint64_t now = weft_now();
    if (now >= deadline)
        return weft_fail(WEFT_ERR_OTHER, "the ranks' messages did not come to rest in time");
    note->timeout = (double)(deadline - now) / 1e9;
    return take(note, step);
}

static int stop_job(weft_keeper_note *note, uint64_t *stopped_at) {
    uint64_t deadline = weft_deadline(note->timeout);
    WEFT_TRY(take_by(note, WEFT_STEP_PREPARE, deadline));
    WEFT_TRY(take_by(note, WEFT_STEP_RETREAT, deadline));
    *stopped_at = weft_now();
    do
        WEFT_TRY(take_by(note, WEFT_STEP_DRAIN, deadline));
    while (note->balance);
    return WEFT_OK;
}

// Ranks that have given up their links can only go forward.
static void insist(weft_keeper_note *note, weft_note_kind step) {
    if (take(note, step))
        weft_panic("cannot finish a move: %s", weft_error_text());
}

static int move(weft_keeper_note *note) {
    uint64_t stopped_at = 0;
    double timeout = note->timeout;
    weft_keeper_note outcome = {0};
    weft_note_set_failure(&outcome, stop_job(note, &stopped_at));
    if (outcome.failure) {
        take(note, WEFT_STEP_ABANDON);
        return weft_note_failure(&outcome);
    }
    note->timeout = timeout;
    insist(note, WEFT_STEP_PARK);
    insist(note, WEFT_STEP_LEAVE);
    note->moved = !take(note, WEFT_STEP_SHIP);
    outcome = *note;
    insist(note, note->moved ? WEFT_STEP_COMMIT : WEFT_STEP_RECALL);
    insist(note, WEFT_STEP_JOIN);
    insist(note, WEFT_STEP_SURVEY);
    take(note, WEFT_STEP_RESUME); // a rank that has resumed may already have ended
    note->pause_seconds = (double)(weft_now() - stopped_at) / 1e9;
    return weft_note_failure(&outcome);
}

int weft_leader_move(weft_keeper_note *note) {
    for (int i = 0; i < note->count; i++)
        if (note->ranks[i] < 0 || note->ranks[i] >= weft_self.boot.size)
            return weft_fail(WEFT_ERR_INPUT, "there is no rank %d: the job has ranks 0 to %d",
                             note->ranks[i], weft_self.boot.size - 1);
    WEFT_TRY(weft_check_host(note->host));
    weft_steps_begin();
    int failure = move(note);
    weft_steps_end();
    return failure ? weft_fail(failure, "%s. The job goes on where it was", weft_error_text())
                   : WEFT_OK;
}

static json_t *serve(const char *text) {
    json_auto_t *request = json_loads(text, 0, NULL);
    json_t *rank;
    weft_keeper_note note = {.force = json_is_true(json_object_get(request, "force")),
                             .timeout = json_number_value(json_object_get(request, "timeout"))};
    snprintf(note.host, sizeof note.host, "%s", weft_member_text(request, "host"));
    size_t index;
    json_array_foreach (json_object_get(request, "ranks"), index, rank) {
        if (index < WEFT_MOST_MOVERS)
            note.ranks[note.count++] = (int32_t)json_integer_value(rank);
    }
    int failure = weft_leader_move(&note);
    if (failure)
        return json_pack("{so so*}", "error", json_string_nocheck(weft_error_text()), "input",
                         failure == WEFT_ERR_INPUT ? json_true() : NULL);
    return json_pack("{sf sf sf sI}", "pause_seconds", note.pause_seconds, "dump_seconds",
                     note.dump_seconds, "restore_seconds", note.restore_seconds, "image_bytes",
                     (json_int_t)note.image_bytes);
}

static void say(int visitor, json_t *answer) {
    json_dumpfd(answer, visitor, JSON_COMPACT);
    weft_write_all(visitor, "\n", 1);
    json_decref(answer);
}

static void attend(int visitor) {
    WEFT_SCOPED char *shell = weft_remote_shell();
    say(visitor, json_pack("{so ss ss}", "id", json_sprintf("%016" PRIx64, weft_self.job),
                           "forward", weft_self.host, "rsh", shell));
    WEFT_SCOPED char *request = weft_read_request(visitor);
    if (request)
        say(visitor, serve(request));
}

void weft_leader_open_door(void) {
    static weft_door door = {.admit = weft_local_is_owner, .serve = attend};
    weft_local_address address =
        weft_local_name(WEFT_SERVER_NAME, geteuid(), weft_self.job, WEFT_SERVER_OF_KEEPER);
    door.socket = weft_local_listen(&address, 0, SOMAXCONN);
    if (door.socket < 0)
        weft_panic("cannot make the socket by which this job is moved: %m");
    weft_keeper_open_door(&door);
}
