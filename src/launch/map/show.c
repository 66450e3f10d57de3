// What -display-allocation, -display-map and -report-bindings print.
#include "launch/map/layout.h"

// In the form of a host file.
void weft_layout_show_hosts(const weft_layout *layout) {
    for (size_t i = 0; i < layout->lists.count; i++) {
        WEFT_SCOPED weft_turns turns = weft_layout_merge(layout, layout->lists.items[i]);
        for (const weft_turn *turn = turns.items; turn < turns.items + turns.count; turn++) {
            const char *name = layout->map->hosts.items[turn->host].name;
            if (turn->slots > 0)
                printf("%s slots=%d\n", name, turn->slots);
            else
                puts(name);
        }
    }
    fflush(stdout);
}

static void show_map(const weft_job_map *map) {
    int host_width = (int)strlen("host"), list_width = (int)strlen("processors");
    for (const weft_place *place = map->places; place < map->places + map->size; place++) {
        host_width = WEFT_MAX(host_width, (int)strlen(map->hosts.items[place->host].name));
        list_width = WEFT_MAX(list_width, (int)strlen(place->processors ?: ""));
    }
    printf("%6s  %-*s  %-*s  program\n", "rank", host_width, "host", list_width, "processors");
    for (const weft_place *place = map->places; place < map->places + map->size; place++)
        printf("%6d  %-*s  %-*s  %s\n", place->rank, host_width, map->hosts.items[place->host].name,
               list_width, place->processors ?: "any",
               weft_launch.programs[place->program].command.items[0]);
}

static void show_bindings(const weft_job_map *map) {
    bool any_bound = false, any_elsewhere = false;
    for (const weft_place *place = map->places; place < map->places + map->size; place++) {
        any_bound |= place->processors != NULL;
        any_elsewhere |= !map->hosts.items[place->host].is_here;
    }
    if (!any_bound && !any_elsewhere) {
        fputs("mpiexec: the ranks are not bound\n", stderr);
        return;
    }
    for (const weft_place *place = map->places; place < map->places + map->size; place++) {
        const char *state = place->processors ? "bound to processors " : "not bound";
        fprintf(stderr, "mpiexec: rank %d is %s%s%s%s%s\n", place->rank, state,
                place->processors ?: "", place->simulated ? " of a simulated machine" : "",
                any_elsewhere ? " on host " : "",
                any_elsewhere ? map->hosts.items[place->host].name : "");
    }
}

void weft_layout_show(const weft_layout *layout) {
    if (weft_launch.show_map || weft_launch.dry_run)
        show_map(layout->map);
    fflush(stdout);
    if (weft_launch.show_bindings)
        show_bindings(layout->map);
}
