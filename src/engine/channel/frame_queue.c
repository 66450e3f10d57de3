#include "engine/channel/frame_queue.h"

#include <stdlib.h>

#include "base/base.h"

static weft_queued_frame *append(weft_list *queue, const weft_frame *frame, size_t room,
                                 weft_request *request) {
    weft_queued_frame *queued = weft_alloc(sizeof *queued + room);
    *queued = (weft_queued_frame){.frame = *frame, .request = request};
    if (request)
        request->steps++;
    weft_list_append(queue, &queued->node);
    return queued;
}

weft_queued_frame *weft_frame_queue_add(weft_list *queue, const weft_frame *frame,
                                        const weft_data *data, weft_request *request) {
    weft_queued_frame *queued = append(queue, frame, 0, request);
    queued->data = *data;
    return queued;
}

weft_queued_frame *weft_frame_queue_copy(weft_list *queue, const weft_frame *frame,
                                         const weft_data *data, size_t offset,
                                         weft_request *request) {
    weft_queued_frame *queued = append(queue, frame, frame->bytes, request);
    weft_data_read(data, offset, queued->copy, frame->bytes);
    queued->data = weft_data_bytes(queued->copy, frame->bytes);
    return queued;
}

void weft_frame_queue_finish(weft_queued_frame *queued) {
    weft_request *request = queued->request;
    weft_list_remove(&queued->node);
    free(queued);
    if (request)
        weft_request_step(request);
}

void weft_frame_queue_clear(weft_list *queue) {
    weft_list_each_of (weft_queued_frame, queued, queue, node)
        free(queued);
    weft_list_init(queue);
}
