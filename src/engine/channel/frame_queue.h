// Frames that are kept for later, in a weft_list: for room on a link, for their time in a paced
// batch, for a lock on a window, or for a process's next turn of progress.
#pragma once

#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/core/data.h"
#include "engine/core/request.h"

typedef struct weft_queued_frame {
    weft_list node;
    weft_frame frame;
    weft_data data;        // the payload is a range of this, which may be `copy`
    size_t offset, end;    // its holder's own, for a payload that goes in pieces; at first zero
    weft_request *request; // or NULL

    // The send queue's own.
    size_t piece;           // of a stream
    struct weft_link *link; // takes over with this frame

    _Alignas(8) char copy[];
} weft_queued_frame;

// Appends a frame that reads `data` until it is finished. If `request` is not NULL, it has one more
// step until then.
weft_queued_frame *weft_frame_queue_add(weft_list *queue, const weft_frame *frame,
                                        const weft_data *data, weft_request *request);

// The same, but the frame has its own copy of its payload, from `offset` in `data`.
weft_queued_frame *weft_frame_queue_copy(weft_list *queue, const weft_frame *frame,
                                         const weft_data *data, size_t offset,
                                         weft_request *request);

// NULL if the queue is empty.
static inline weft_queued_frame *weft_frame_queue_first(const weft_list *queue) {
    return weft_list_owner(queue->next, queue, offsetof(weft_queued_frame, node));
}

// Removes a frame from its queue, frees it, and ends its request's step.
void weft_frame_queue_finish(weft_queued_frame *queued);

// Frees all the frames, leaving their requests unfinished.
void weft_frame_queue_clear(weft_list *queue);
