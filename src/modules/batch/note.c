// A note is a header and a body, cut into as many frames as it needs. Their `detail` is its kind,
// and word[0] names its party. Notes are advice, so one that makes no sense is dropped.

#include "modules/batch/state.h"

static weft_note_handler *const handlers[WEFT_NOTES] = {
    [WEFT_NOTE_LOAD] = weft_hear_load,       [WEFT_NOTE_SHARE] = weft_hear_share,
    [WEFT_NOTE_REQUEST] = weft_hear_request, [WEFT_NOTE_ASK] = weft_hear_ask,
    [WEFT_NOTE_ROW] = weft_hear_row,         [WEFT_NOTE_PLAN] = weft_hear_plan,
};

void weft_note_send(weft_party *party, int peer, weft_note_kind kind, weft_note note,
                    const void *body) {
    note.rank = weft_party_rank(party);
    if (peer == weft_self.boot.rank) {
        handlers[kind](party, peer, &note, body);
        return;
    }
    size_t bytes = sizeof note + note.bytes;
    char *whole = weft_alloc(bytes);
    memcpy(whole, &note, sizeof note);
    weft_copy(whole + sizeof note, body, note.bytes);
    weft_frame frame = {
        .kind = WEFT_FRAME_BATCH, .detail = kind, .word = {weft_party_context(party)}};
    for (size_t offset = 0; offset < bytes; offset += frame.bytes) {
        frame.bytes = (uint32_t)WEFT_MIN(bytes - offset, WEFT_FRAME_ROOM);
        weft_channel_post(weft_channel_to(peer), &frame, whole + offset, NULL);
    }
    free(whole);
}

weft_delivery weft_note_arrived(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    // Once this rank has finished, those whom it would answer may be gone.
    if (!weft_batching || weft_leaving)
        return WEFT_TAKEN;
    int peer = inlet->channel->peer;
    weft_partner *from = weft_partner_of(peer);
    WEFT_EXTEND(from->gathering, payload, frame->bytes);
    size_t bytes = from->gathering.count;
    weft_note *note = (weft_note *)from->gathering.items;
    if (bytes < sizeof *note || bytes < sizeof *note + note->bytes)
        return WEFT_TAKEN;
    memset(&from->gathering, 0, sizeof from->gathering);
    weft_party *party = weft_party_named(frame->word[0]);
    if (party && frame->detail < WEFT_NOTES && note->rank >= 0 &&
        note->rank < weft_party_size(party))
        handlers[frame->detail](party, peer, note, note + 1);
    free(note);
    return WEFT_TAKEN;
}
