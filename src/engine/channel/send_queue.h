// The sending side of a channel: frames go straight to the link, or wait in order until it has
// room.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/envelope.h"
#include "engine/core/request.h"

// These never wait, need no credit, and may be called from a frame's handler. If `request` is not
// NULL, it has one more step to finish: the frame's leaving. The payload of weft_channel_post is
// copied if it has to wait; the others read `data` until the request's step is over.
void weft_channel_post(weft_channel *channel, const weft_frame *frame, const void *payload,
                       weft_request *request);
void weft_channel_send(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                       size_t offset, weft_request *request);

// The size of the pieces into which a payload of `bytes` from `data` is best cut, so that the
// receiver copies one while the sender copies the next. Gives at least `bytes` if it is best whole.
size_t weft_channel_piece(const weft_channel *channel, const weft_data *data, size_t bytes);

// Has the frames that wait to read `request->data` read the same bytes from `copy` instead.
void weft_channel_repoint(weft_channel *channel, const weft_request *request, weft_data copy);

// Posts the envelope of an eager message whose payload follows in parts. If the first is posted
// `at_once` after it, as its `detail` then says, a link may keep it until that part comes.
static inline void weft_eager_head(weft_channel *channel, const weft_envelope *envelope,
                                   uint64_t bytes, bool at_once) {
    weft_frame head = {.bytes = sizeof bytes,
                       .kind = WEFT_FRAME_HEAD,
                       .detail = at_once ? WEFT_HEAD_AT_ONCE : 0,
                       .envelope = *envelope};
    weft_channel_post(channel, &head, &bytes, NULL);
}

// Sends the bytes of `data` from frame->word[1] up to `end` as many frames, each with its own
// offset in that word. They may be overtaken by later frames, and go on over a new stack.
void weft_channel_stream(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                         size_t end, weft_request *request);

// Makes `link` take over once all that is now waiting has left. `takeover` is its first frame, and
// gets in word[0] the number of frames that the old link carried.
void weft_channel_relink(weft_channel *channel, weft_link *link, const weft_frame *takeover,
                         weft_request *request);

// Has what is posted from now on cut to the sizes that `link` takes.
void weft_channel_suit_link(weft_channel *channel, const weft_link *link);

// For a move. Pausing lets the frames that are now waiting leave, and streams their current piece.
// Later ones wait, cut to suit any link. A link that takes over meanwhile does so ahead of them.
void weft_channel_pause(weft_channel *channel);
bool weft_channel_has_drained(const weft_channel *channel);
void weft_channel_unpause(weft_channel *channel);

// Sends what waits and has room now, rather than in the next turn of progress.
void weft_channel_flush(weft_channel *channel);

// Closes the link, and forgets the inlet. Frames that wait stay, for a link that is made afresh.
void weft_channel_unlink(weft_channel *channel);

// For a closed peer: closes the link, and counts all that waits or is posted later as sent.
void weft_channel_discard(weft_channel *channel);

// Whether frames wait for room on any channel, or may be waiting for a move to end.
bool weft_any_send_queued(void);

// Drops whatever waits, and closes the link.
void weft_channel_close(weft_channel *channel);
