// Runs flows through SimGrid. Takes a platform file and SimGrid's own options; reads lines of
// `source destination bytes start`; prints the seconds that the run took, then each finish time.
#include <simgrid/actor.h>
#include <simgrid/engine.h>
#include <simgrid/host.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_FLOWS = 100000 };

static struct flow {
    sg_host_t source, destination;
    double bytes, start, finish;
} flows[MOST_FLOWS];

static void send_flow(int count, char **words) {
    (void)count;
    (void)words;
    struct flow *flow = sg_actor_self_get_data();
    if (flow->start > 0)
        sg_actor_sleep_for(flow->start);
    sg_host_sendto(flow->source, flow->destination, flow->bytes);
    flow->finish = simgrid_get_clock();
}

int main(int word_count, char **words) {
    simgrid_init(&word_count, words);
    simgrid_load_platform(words[1]);
    char source[64], destination[64];
    int count = 0;
    for (struct flow *flow = flows; count < MOST_FLOWS; flow++, count++) {
        if (scanf("%63s %63s %lf %lf", source, destination, &flow->bytes, &flow->start) != 4)
            break;
        flow->source = sg_host_by_name(source);
        flow->destination = sg_host_by_name(destination);
        sg_actor_t actor = sg_actor_init("flow", flow->source);
        sg_actor_set_data(actor, flow);
        sg_actor_start(actor, send_flow, 0, NULL);
    }
    clock_t began = clock();
    simgrid_run();
    printf("%.6f\n", (double)(clock() - began) / CLOCKS_PER_SEC);
    for (int i = 0; i < count; i++)
        printf("%.17g\n", flows[i].finish);
    return 0;
}
