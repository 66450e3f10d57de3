#include "plan/replay/shared_hosts.h"

#include <stdlib.h>

weft_shared_hosts weft_shared_hosts_make(int hosts, int cores) {
    return (weft_shared_hosts){cores, .used = WEFT_NEW(int, hosts), .place = WEFT_NEW(int, hosts)};
}

void weft_shared_hosts_free(weft_shared_hosts *shared) {
    free(shared->used);
    free(shared->place);
    free(shared->with_room.items);
}

int weft_shared_hosts_find(const weft_shared_hosts *shared, int cores, int wanted, int *hosts) {
    int found = 0;
    for (size_t i = 0; i < shared->with_room.count; i++) {
        int host = shared->with_room.items[i];
        if (shared->used[host] + cores > shared->cores)
            continue;
        if (found < wanted)
            hosts[found++] = host;
        else if (shared->used[host] > shared->used[hosts[0]])
            hosts[0] = host;
    }
    return found;
}

static bool has_room(const weft_shared_hosts *shared, int host) {
    return shared->used[host] > 0 && shared->used[host] < shared->cores;
}

void weft_shared_hosts_use(weft_shared_hosts *shared, int host, int cores) {
    if (has_room(shared, host)) {
        int last = shared->with_room.items[--shared->with_room.count];
        shared->with_room.items[shared->place[host]] = last;
        shared->place[last] = shared->place[host];
    }
    shared->used[host] += cores;
    if (has_room(shared, host)) {
        shared->place[host] = (int)shared->with_room.count;
        WEFT_PUSH(shared->with_room, host);
    }
}
