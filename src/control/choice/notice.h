// Notices: the frames in which the ranks' controls talk to each other. Those that concern the whole
// job go along a tree with rank 0 at its root, so that no rank is connected to all.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/peer/tree.h"

typedef enum {
    WEFT_NOTICE_ASK, // for a channel's observations
    WEFT_NOTICE_TELL,
    WEFT_NOTICE_VERDICT, // on a change from outside
    WEFT_NOTICE_FLOWS,   // for the partial record of traffic
    WEFT_NOTICES
} weft_notice_kind;

// Has the frame's `bytes` and words, and its payload.
typedef void weft_notice_handler(weft_channel *channel, const weft_frame *frame,
                                 const void *payload);

// Must be called before the engine starts, since other ranks may finish starting first.
void weft_notice_listen(weft_notice_kind kind, weft_notice_handler *handler);

void weft_notice_post(weft_channel *channel, weft_notice_kind kind, weft_frame frame,
                      const void *payload);

// The job's tree is a flat one, since a rank that computes holds up all that it should pass on.
enum { WEFT_JOB_RADIX = 8 };

// This rank's place in it. Its node is its rank.
weft_tree weft_job_tree(void);
