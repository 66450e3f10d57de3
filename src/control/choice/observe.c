#include "control/choice/observe.h"

#include <math.h>

#include "base/base.h"
#include "base/list.h"
#include "control/choice/choose.h"
#include "control/choice/notice.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "control/choice/tune.h"
#include "control/policy/rule.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/core/hooks.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/p2p/message.h"
#include "engine/peer/remote_job.h"

enum {
    PERIOD_NS = 5000000,
    TURNS = 16,     // of progress, between looks at the clock
    ENOUGH = 8,     // messages for a sample of `preposted`
    SAMPLED = 4096, // bytes of a message that are compressed on trial
    LONGEST_COUNTED = 1 << 14,
};

static void add_sample(weft_channel_record *record, weft_fact fact, double sample) {
    if (record->wanted & 1u << fact &&
        weft_observation_add(&record->observations[fact], fact, sample))
        weft_refresh_channel(record, weft_slots_seeing(fact));
}

uint64_t weft_queue_length(const weft_match_queue *queue, uint64_t most) {
    uint64_t length = 0;
    weft_list_each (node, &queue->entries) {
        if (++length == most)
            break;
    }
    return length;
}

static uint64_t queue_depth(void) {
    uint64_t posted = weft_queue_length(&weft_posted, LONGEST_COUNTED);
    uint64_t early = weft_queue_length(&weft_unexpected, LONGEST_COUNTED);
    return WEFT_MAX(posted, early);
}

// The sender chooses the protocol, but only the receiver knows which messages had to wait. The
// question follows the messages through the channel, so both counts are of the same ones.
static void ask_receiver(weft_channel_record *record) {
    weft_channel *channel = record->channel;
    if (record->asking || channel->messages - record->messages < ENOUGH)
        return;
    record->asking = true;
    weft_frame question = {.word[0] = channel->messages};
    weft_notice_post(channel, WEFT_NOTICE_ASK, question, NULL);
}

static void answer_sender(weft_channel *channel, const weft_frame *question, const void *payload) {
    (void)payload;
    uint64_t depth = queue_depth();
    weft_frame answer = {.bytes = sizeof depth, .word = {question->word[0], channel->late}};
    weft_notice_post(channel, WEFT_NOTICE_TELL, answer, &depth);
}

static void hear_receiver(weft_channel *channel, const weft_frame *answer, const void *payload) {
    weft_channel_record *record = channel->control;
    uint64_t depth = *(const uint64_t *)payload;
    double late =
        (double)(answer->word[1] - record->late) / (double)(answer->word[0] - record->messages);
    record->messages = answer->word[0];
    record->late = answer->word[1];
    record->asking = false;
    add_sample(record, WEFT_FACT_PREPOSTED, 1 - fmin(late, 1));
    add_sample(record, WEFT_FACT_DEPTH, (double)depth);
}

static bool observe(void) {
    static unsigned turns;
    static uint64_t due;
    if (++turns % TURNS || weft_now() < due)
        return false;
    due = weft_now() + PERIOD_NS;
    unsigned wanted = weft_own_depth_wanted;
    weft_list_each_of (weft_channel_record, record, &weft_channel_records, member) {
        wanted |= record->wanted;
        if (record->wanted & (1u << WEFT_FACT_PREPOSTED | 1u << WEFT_FACT_DEPTH) &&
            weft_channel_is_steered(record->channel))
            ask_receiver(record);
        add_sample(record, WEFT_FACT_LOSS, record->channel->loss);
    }
    if (weft_own_depth_wanted &&
        weft_observation_add(&weft_own_depth, WEFT_FACT_DEPTH, (double)queue_depth()))
        weft_refresh(weft_slots_seeing(WEFT_FACT_DEPTH) & weft_slots_of(WEFT_OF_PROCESS));
    if (!wanted)
        weft_poller_remove(observe);
    return false;
}

// From the middle, since a message often opens with something unlike the rest.
static void sample_payload(weft_channel_record *record, const weft_data *data) {
    const weft_filter *compress = (const void *)weft_module_named(&weft_filter_slot, "compress");
    uint64_t now = weft_now();
    if (!compress || now - record->sampled_at < PERIOD_NS || compress->prepare())
        return;
    record->sampled_at = now;
    _Alignas(8) char plain[SAMPLED], packed[SAMPLED + WEFT_FILTER_GROWTH];
    weft_frame frame = {.bytes = (uint32_t)WEFT_MIN(data->bytes, sizeof plain)};
    weft_data_read(data, (data->bytes - frame.bytes) / 2, plain, frame.bytes);
    double left = (double)compress->encode(&frame, plain, packed, sizeof packed) / frame.bytes;
    add_sample(record, WEFT_FACT_COMPRESSIBILITY, 1 - fmin(left, 1));
}

static void watch_send(weft_channel *channel, const weft_comm *comm, const weft_data *data) {
    weft_channel_record *record = channel->control;
    if (weft_steering.by_comm && record->latest != comm->control) {
        record->latest = comm->control;
        weft_channel_choose(channel);
    }
    if (data->bytes < WEFT_LEAST_WATCHED)
        return;
    if (record->wanted & 1u << WEFT_FACT_COMPRESSIBILITY)
        sample_payload(record, data);
    weft_tune_message(record, data->bytes);
}

static void watch_collective(weft_comm *comm, weft_collective kind, size_t bytes) {
    weft_refresh_comm(comm->control, 0);
    weft_tune_collective(comm->control, kind, bytes);
}

void weft_observe_prepare(void) {
    weft_notice_listen(WEFT_NOTICE_ASK, answer_sender);
    weft_notice_listen(WEFT_NOTICE_TELL, hear_receiver);
    weft_sampler = observe;
    weft_hooks.on_send = watch_send;
    weft_hooks.on_collective = watch_collective;
}
