// Ranks form a tree, so that none is connected to all. In a frame, word[0] has the topic and the
// sender's place among its siblings, and a frame with no payload is that sender's last.
#include "control/gather.h"

#include "base/array.h"
#include "control/observe.h"

enum { CHILDREN = 16 };

static struct {
    weft_chars piles[CHILDREN];
    int finished;
} topics[WEFT_GATHERINGS];

void weft_gather_take(const weft_frame *frame, const void *payload) {
    size_t topic = frame->word[0] / CHILDREN % WEFT_GATHERINGS;
    WEFT_EXTEND(topics[topic].piles[frame->word[0] % CHILDREN], payload, frame->bytes);
    topics[topic].finished += !frame->bytes;
}

static void pass_up(int topic, const weft_chars *all) {
    int before = weft_self.boot.rank - 1;
    weft_frame frame = {.kind = WEFT_FRAME_CONTROL,
                        .detail = WEFT_CONTROL_GATHER,
                        .word[0] = (uint64_t)topic * CHILDREN + before % CHILDREN};
    size_t offset = 0;
    do {
        frame.bytes = (uint32_t)WEFT_MIN(all->count - offset, (size_t)WEFT_FRAME_ROOM);
        weft_channel_post(weft_channel_to(before / CHILDREN), &frame, all->items + offset, NULL);
        offset += frame.bytes;
    } while (frame.bytes);
}

char *weft_gather(int topic, const void *mine, size_t *bytes) {
    int64_t after = weft_self.boot.size - ((int64_t)weft_self.boot.rank * CHILDREN + 1);
    int children = (int)WEFT_MAX(0, WEFT_MIN(after, CHILDREN));
    WEFT_WAIT_UNTIL(topics[topic].finished == children);
    weft_chars all = {.items = weft_alloc(0)}; // rank 0 gets a pointer even if nobody has anything
    WEFT_EXTEND(all, mine, *bytes);
    for (int child = 0; child < children; child++) {
        WEFT_EXTEND(all, topics[topic].piles[child].items, topics[topic].piles[child].count);
        free(topics[topic].piles[child].items);
    }
    *bytes = all.count;
    if (!weft_self.boot.rank)
        return all.items;
    pass_up(topic, &all);
    free(all.items);
    return NULL;
}
