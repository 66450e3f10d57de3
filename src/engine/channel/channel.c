#include "engine/channel/channel.h"

#include <stdlib.h>

#include "base/base.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/switch.h"
#include "engine/core/slot.h"

weft_list weft_channels = WEFT_LIST_EMPTY(weft_channels);
size_t weft_large_bytes = SIZE_MAX;
void (*weft_large_watcher)(weft_channel *channel, weft_comm *comm, size_t bytes);
void (*weft_on_channel_end)(weft_channel *channel, bool destroyed);
weft_frame_handler *weft_frame_handlers[WEFT_FRAME_KINDS];

weft_channel *weft_channel_create(int peer) {
    weft_channel *channel = weft_alloc_zero(1, sizeof *channel);
    channel->peer = peer;
    weft_channel_locate(channel);
    weft_list_init(&channel->send_queue);
    weft_list_init(&channel->waiting);
    weft_list_init(&channel->changes);
    weft_list_append(&weft_channels, &channel->member);
    return weft_peers[peer].channel = channel;
}

weft_shortage *weft_channel_shortage(weft_channel *channel) {
    if (!channel->shortage) {
        channel->shortage = weft_alloc_zero(1, sizeof *channel->shortage);
        weft_list_init(&channel->shortage->held);
        weft_list_init(&channel->shortage->unsupplied);
        weft_list_init(&channel->shortage->wanted);
    }
    return channel->shortage;
}

static void free_channel(weft_channel *channel) {
    weft_switch_abandon(channel);
    weft_channel_close(channel);
    weft_table_clear(&channel->protocols);
    weft_table_clear(&channel->filters);
    weft_peers[channel->peer].channel = NULL;
    weft_list_remove(&channel->member);
    free(channel->shortage);
    free(channel);
}

void weft_channels_destroy(void) {
    weft_list_each_of (weft_channel, channel, &weft_channels, member)
        free_channel(channel);
}

void weft_channel_destroy(weft_channel *channel) {
    weft_on_channel_end(channel, true);
    if (channel->release_control)
        channel->release_control(channel);
    if (channel->release_batches)
        channel->release_batches(channel);
    free_channel(channel);
}

void weft_channel_start_afresh(weft_channel *channel) {
    weft_channel_unlink(channel);
    channel->credit = channel->window = channel->owed = 0;
    channel->envelopes_out = channel->envelopes_in = 0;
}

// The least size for which a table's first fitting choice is not its slot's first module. With very
// many rules it is some lesser size, which only sends more messages by the slow path.
static size_t first_module_limit(const weft_table *table, const weft_slot *slot) {
    enum { MOST_RANGES = 64 };
    size_t bytes = 0;
    for (int range = 0; range < MOST_RANGES; range++) {
        size_t most = SIZE_MAX;
        const weft_choice *choice = table->choices;
        for (; !weft_choice_covers(choice, bytes); choice++)
            if (choice->least > bytes)
                most = WEFT_MIN(most, choice->least - 1);
        if (choice->module != slot->modules[0] || choice->also)
            return bytes;
        most = WEFT_MIN(most, choice->most);
        if (most == SIZE_MAX)
            return SIZE_MAX;
        bytes = most + 1;
    }
    return bytes;
}

// The first protocol is `eager` and the first filter `none`: what weft_send_short does.
void weft_channel_choose(weft_channel *channel) {
    weft_situation situation = {.locality = weft_peers[channel->peer].locality, .channel = channel};
    weft_table_fill(&channel->protocols, &weft_protocol_slot, &situation);
    weft_table_fill(&channel->filters, &weft_filter_slot, &situation);
    weft_table_share(&channel->protocols);
    weft_table_share(&channel->filters);
    size_t eager = first_module_limit(&channel->protocols, &weft_protocol_slot);
    size_t unfiltered = first_module_limit(&channel->filters, &weft_filter_slot);
    channel->idle_limit = WEFT_MIN(WEFT_MIN(eager, unfiltered), weft_channel_whole(channel) + 1);
    if (channel->watched)
        channel->idle_limit = WEFT_MIN(channel->idle_limit, channel->unwatched);
    if (situation.locality < WEFT_HOST)
        channel->idle_limit = WEFT_MIN(channel->idle_limit, weft_large_bytes);
    weft_channel_set_gate(channel, channel->gate);
}
