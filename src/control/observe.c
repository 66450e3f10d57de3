#include "control/observe.h"

#include "control/steer.h"
#include "engine/message.h"

enum {
    PERIOD_NS = 5000000,
    TURNS = 16,     // of progress, between looks at the clock
    ENOUGH = 8,     // messages for a sample of `preposted`
    PERSUASIVE = 3, // samples in a row that move a value
    SAMPLED = 4096, // bytes of a message that are compressed on trial
    LONGEST_COUNTED = 1 << 14,
};

enum { ASK, TELL }; // the `detail` of a WEFT_FRAME_CONTROL

static weft_observation own_depth = {.value = NAN};
static bool own_depth_wanted;

// The band narrows towards the ends of a share, where rules draw fine lines such as `loss > 1%`.
bool weft_observation_add(weft_observation *observation, weft_fact fact, double sample) {
    double value = observation->value;
    double band = fact == WEFT_FACT_DEPTH ? value / 4 + 1 : fmin(value, 1 - value) / 4 + 0.002;
    int side = sample > value + band ? 1 : sample < value - band ? -1 : 0;
    observation->run = (int8_t)(side * observation->run > 0 ? observation->run + side : side);
    if (!isnan(value) && side * observation->run < PERSUASIVE)
        return false;
    weft_shown_copy(observation, &(weft_observation){.value = (float)sample}, sizeof *observation);
    return true;
}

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
    weft_frame question = {.kind = WEFT_FRAME_CONTROL, .detail = ASK, .word[0] = channel->messages};
    weft_channel_post(channel, &question, NULL, NULL);
}

static void answer_sender(weft_channel *channel, const weft_frame *question) {
    uint64_t depth = queue_depth();
    weft_frame answer = {.bytes = sizeof depth,
                         .kind = WEFT_FRAME_CONTROL,
                         .detail = TELL,
                         .word = {question->word[0], channel->late}};
    weft_channel_post(channel, &answer, &depth, NULL);
}

static void hear_receiver(weft_channel_record *record, const weft_frame *answer, uint64_t depth) {
    double late =
        (double)(answer->word[1] - record->late) / (double)(answer->word[0] - record->messages);
    record->messages = answer->word[0];
    record->late = answer->word[1];
    record->asking = false;
    add_sample(record, WEFT_FACT_PREPOSTED, 1 - fmin(late, 1));
    add_sample(record, WEFT_FACT_DEPTH, (double)depth);
}

static weft_delivery on_control(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    if (frame->detail == ASK)
        answer_sender(inlet->channel, frame);
    else
        hear_receiver(inlet->channel->control, frame, *(const uint64_t *)payload);
    return WEFT_TAKEN;
}

static bool observe(void) {
    static unsigned turns;
    static uint64_t due;
    if (++turns % TURNS || weft_now() < due)
        return false;
    due = weft_now() + PERIOD_NS;
    unsigned wanted = own_depth_wanted;
    weft_list_each_of (weft_channel_record, record, &weft_channel_records, member) {
        wanted |= record->wanted;
        if (record->wanted & (1u << WEFT_FACT_PREPOSTED | 1u << WEFT_FACT_DEPTH) &&
            !weft_is_guest(record->channel->peer))
            ask_receiver(record);
        add_sample(record, WEFT_FACT_LOSS, record->channel->loss);
    }
    if (own_depth_wanted &&
        weft_observation_add(&own_depth, WEFT_FACT_DEPTH, (double)queue_depth()))
        weft_refresh(weft_slots_seeing(WEFT_FACT_DEPTH) & weft_slots_of(WEFT_OF_PROCESS));
    if (!wanted)
        weft_poller_remove(observe);
    return false;
}

double weft_observed(weft_channel_record *record, weft_fact fact) {
    if (fact != WEFT_FACT_COMPRESSIBILITY)
        weft_poller_add(observe);
    if (!record) {
        own_depth_wanted |= fact == WEFT_FACT_DEPTH;
        return fact == WEFT_FACT_DEPTH ? own_depth.value : NAN;
    }
    record->wanted |= 1u << fact;
    return record->observations[fact].value;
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

void weft_observe_plan(weft_channel *channel) {
    const weft_channel_record *record = channel->control;
    bool sampled = record->wanted & 1u << WEFT_FACT_COMPRESSIBILITY ||
                   weft_tune_wanted(weft_shown_get(&record->shown, &weft_protocol_slot)) ||
                   weft_tune_wanted(weft_shown_get(&record->shown, &weft_filter_slot));
    channel->watched = weft_steering.by_comm || sampled;
    channel->unwatched = weft_steering.by_comm ? 0 : WEFT_LEAST_WATCHED;
}

void weft_observe_start(void) {
    weft_frame_handlers[WEFT_FRAME_CONTROL] = on_control;
    weft_send_watcher = watch_send;
}
