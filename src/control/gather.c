// Ranks form a tree, so that none is connected to all. In a frame, word[0] has the topic and the
// sender's place among its siblings, and a frame with no payload is that sender's last.
#include "control/gather.h"

#include <stdlib.h>

#include "control/observe.h"

enum { CHILDREN = 16 };

typedef struct {
    char *bytes;
    size_t length, room;
} pile;

static struct {
    pile piles[CHILDREN];
    int finished;
} topics[WEFT_GATHERINGS];

static void append(pile *to, const void *bytes, size_t length) {
    if (!to->bytes || to->length + length > to->room) {
        to->room = 2 * (to->length + length);
        to->bytes = weft_resize(to->bytes, to->room, 1);
    }
    weft_copy(to->bytes + to->length, bytes, length);
    to->length += length;
}

void weft_gather_take(const weft_frame *frame, const void *payload) {
    size_t topic = frame->word[0] / CHILDREN % WEFT_GATHERINGS;
    append(&topics[topic].piles[frame->word[0] % CHILDREN], payload, frame->bytes);
    topics[topic].finished += !frame->bytes;
}

static void pass_up(int topic, const pile *all) {
    int before = weft_self.boot.rank - 1;
    weft_frame frame = {.kind = WEFT_FRAME_CONTROL,
                        .detail = WEFT_CONTROL_GATHER,
                        .word[0] = (uint64_t)topic * CHILDREN + before % CHILDREN};
    size_t offset = 0;
    do {
        frame.bytes = (uint32_t)WEFT_MIN(all->length - offset, (size_t)WEFT_FRAME_ROOM);
        weft_channel_post(weft_channel_to(before / CHILDREN), &frame, all->bytes + offset, NULL);
        offset += frame.bytes;
    } while (frame.bytes);
}

char *weft_gather(int topic, const void *mine, size_t *bytes) {
    int64_t after = weft_self.boot.size - ((int64_t)weft_self.boot.rank * CHILDREN + 1);
    int children = (int)WEFT_MAX(0, WEFT_MIN(after, CHILDREN));
    WEFT_WAIT_UNTIL(topics[topic].finished == children);
    pile all = {0};
    append(&all, mine, *bytes);
    for (pile *child = topics[topic].piles; child < topics[topic].piles + children; child++) {
        append(&all, child->bytes, child->length);
        free(child->bytes);
    }
    *bytes = all.length;
    if (!weft_self.boot.rank)
        return all.bytes;
    pass_up(topic, &all);
    free(all.bytes);
    return NULL;
}
