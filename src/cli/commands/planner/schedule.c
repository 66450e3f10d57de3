#include "flow/schedule.h"

#include <math.h>
#include <stdio.h>

#include "base/base.h"
#include "base/error.h"
#include "base/word.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "flow/batch.h"
#include "flow/model.h"
#include "flow/traffic.h"

enum { NONE, ROUNDS, PACED, LOCAL, METHODS };

static const char *const methods[METHODS] = {"none", "rounds", "paced", "local"};

static weft_scene scene;
static weft_rounds rounds;

static void write_row(FILE *stream, int flow, double bytes, double start) {
    const weft_demand *message = &scene.traffic.messages.items[flow];
    fprintf(stream, "%d,%d,%.0f,%.17g,", message->source, message->destination, bytes, start);
}

// The result is traffic that `weft simulate` can read.
static void write_plan(FILE *stream, bool in_rounds) {
    fprintf(stream, "src,dst,bytes,start,%s\n", in_rounds ? "round" : "bytes_per_second");
    for (size_t i = 0; i < rounds.pieces.count; i++) {
        const weft_slice *piece = &rounds.pieces.items[i];
        write_row(stream, piece->flow, piece->bytes, rounds.starts[piece->round]);
        fprintf(stream, "%d\n", piece->round);
    }
    for (int i = 0; !in_rounds && i < scene.batch.count; i++) {
        const weft_net_flow *flow = &scene.batch.flows[i];
        write_row(stream, i, flow->bytes, flow->start);
        if (isfinite(flow->limit))
            fprintf(stream, "%.17g", flow->limit);
        fputc('\n', stream);
    }
}

static int run(const weft_arguments *arguments, json_t *result) {
    scene.whole_messages = true;
    WEFT_TRY(weft_open_scene(arguments, &scene));
    int method =
        weft_word_find(weft_option_text(arguments, "method", "paced"), "method", methods, METHODS);
    weft_batch *batch = &scene.batch;
    double headroom = 0, pause = 0;
    if (method < 0)
        return WEFT_ERR_INPUT;
    WEFT_TRY(weft_option_number(arguments, "headroom", 0, 10, &headroom));
    WEFT_TRY(weft_option_duration(arguments, "pause", &pause));

    double unscheduled = weft_simulate(batch, scene.tolerance, NULL), seconds = unscheduled;
    bool in_rounds = method == ROUNDS;
    int most_messages = -1;
    uint64_t began = weft_now();
    if (in_rounds)
        rounds = weft_schedule_rounds(batch, &scene.traffic, pause, headroom);
    else if (method == PACED)
        weft_schedule_paced(batch, headroom);
    else if (method == LOCAL)
        most_messages = weft_schedule_local(batch, headroom);
    double planning = (double)(weft_now() - began) / 1e9;
    if (method != NONE)
        seconds = in_rounds ? rounds.seconds : weft_simulate(batch, scene.tolerance, NULL);

    FILE *plan = weft_option_output(arguments, "output");
    if (plan)
        write_plan(plan, in_rounds);
    WEFT_TRY(weft_output_close());
    weft_put_text(result, "method", methods[method]);
    weft_put_real(result, "seconds", seconds);
    weft_put_real(result, "unscheduled_seconds", unscheduled);
    weft_put_real(result, "bound_seconds", weft_batch_bound(batch));
    if (in_rounds) {
        weft_put_whole(result, "rounds", rounds.rounds);
        weft_put_whole(result, "pieces", (long)rounds.pieces.count);
    }
    if (most_messages >= 0)
        weft_put_whole(result, "most_messages", most_messages);
    if (weft_option_given(arguments, "timing"))
        weft_put_real(result, "planning_seconds", planning);
    weft_put_scene_assumptions(result, &scene);
    return WEFT_OK;
}

const weft_command weft_command_schedule = {
    .name = "schedule",
    .operands = "FABRIC TRAFFIC",
    .summary = "Schedule a batch of messages round the network's congestion",
    .details = WEFT_FABRIC_HELP "\n\n" WEFT_TRAFFIC_HELP,
    .options =
        (const weft_option[]){
            {"method", "METHOD", "none, rounds, paced or local (paced)"},
            WEFT_SCENE_OPTIONS,
            {"headroom", "SHARE", "slow the schedule by this share (0)"},
            {"pause", "TIME", "lost between rounds, as to a barrier (0)"},
            {"output", "FILE", "write each message's rate or round, as CSV"},
            {"timing", NULL, "also report how long the planning took"},
            {0},
        },
    .run = run,
};
