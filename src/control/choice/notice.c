#include "control/choice/notice.h"

#include "base/error.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"

static weft_notice_handler *handlers[WEFT_NOTICES];

static weft_delivery on_notice(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    if (frame->detail >= WEFT_NOTICES || !handlers[frame->detail])
        weft_panic("peer %d sent a notice of an unknown kind", inlet->channel->peer);
    handlers[frame->detail](inlet->channel, frame, payload);
    return WEFT_TAKEN;
}

void weft_notice_listen(weft_notice_kind kind, weft_notice_handler *handler) {
    handlers[kind] = handler;
    weft_frame_handlers[WEFT_FRAME_CONTROL] = on_notice;
}

void weft_notice_post(weft_channel *channel, weft_notice_kind kind, weft_frame frame,
                      const void *payload) {
    frame.kind = WEFT_FRAME_CONTROL;
    frame.detail = kind;
    weft_channel_post(channel, &frame, payload, NULL);
}

weft_tree weft_job_tree(void) {
    return weft_tree_of(weft_self.boot.rank, 0, weft_self.boot.size, WEFT_JOB_RADIX);
}
