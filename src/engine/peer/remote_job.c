#include "engine/peer/remote_job.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "engine/peer/peer.h"

int weft_remote_process_count;
void (*weft_on_process_unnamed)(weft_remote_process *process);

// The engine's thread changes these under the mutex, and reads them without.
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static WEFT_ARRAY(weft_remote_process *) processes; // by peer number, less the job's size
static void *by_name;                               // a tree
static uint8_t own_key[WEFT_SIPHASH_BYTES];
static bool has_key;

weft_remote_process *weft_remote_process_at(int peer) {
    return processes.items[peer - weft_self.boot.size];
}

static int compare_names(const void *first, const void *second) {
    return memcmp(first, second, sizeof(weft_process_name));
}

weft_process_name weft_peer_name(int peer) {
    if (!weft_in_remote_job(peer))
        return (weft_process_name){weft_self.job, peer};
    WEFT_HOLD(&changing);
    return weft_remote_process_at(peer)->address.name;
}

int weft_peer_named(weft_process_name name) {
    if (name.job == weft_self.job)
        return name.rank >= 0 && name.rank < weft_self.boot.size ? (int)name.rank : -1;
    WEFT_HOLD(&changing);
    weft_remote_process **found = tfind(&name, &by_name, compare_names);
    return found ? (*found)->peer : -1;
}

void weft_peer_remote_job_key(int peer, uint8_t key[WEFT_SIPHASH_BYTES]) {
    WEFT_HOLD(&changing);
    bool remote = weft_in_remote_job(peer);
    memcpy(key, remote ? weft_remote_process_at(peer)->address.key : own_key, WEFT_SIPHASH_BYTES);
}

int weft_remote_jobs_draw_key(void) {
    WEFT_HOLD(&changing);
    if (!has_key && getentropy(own_key, sizeof own_key))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot draw a key for other jobs: %m");
    has_key = true;
    return WEFT_OK;
}

void weft_remote_jobs_wipe_key(void) {
    WEFT_HOLD(&changing);
    explicit_bzero(own_key, sizeof own_key);
    has_key = false;
}

static int check_address(const weft_process_address *address) {
    if (!address->address_bytes || address->address_bytes > sizeof address->address)
        return weft_fail(WEFT_ERR_OTHER, "rank %" PRId64 " of %s job cannot listen on the network",
                         address->name.rank,
                         address->name.job == weft_self.job ? "this" : "the other");
    if (address->settings != weft_self.settings)
        return weft_fail(WEFT_ERR_OTHER, "the other job has another policy; give both the same "
                                         "WEFT_POLICY file, modules and plug-ins");
    return WEFT_OK;
}

// Gives the process the first unused place from `*place` on.
static void add_process(const weft_process_address *address, size_t *place) {
    while (*place < processes.count && processes.items[*place])
        ++*place;
    if (*place == processes.count)
        WEFT_PUSH(processes, NULL);
    weft_remote_process *added = weft_alloc(sizeof *added);
    *added = (weft_remote_process){.address = *address, .peer = weft_self.boot.size + (int)*place};
    processes.items[*place] = added;
    if (!tsearch(added, &by_name, compare_names))
        weft_panic("out of memory");
    weft_remote_process_count++;
}

int weft_remote_job_admit(const weft_process_address *addresses, int count) {
    for (int i = 0; i < count; i++)
        WEFT_TRY(check_address(&addresses[i]));
    size_t place = 0;
    for (const weft_process_address *each = addresses; each < addresses + count; each++) {
        if (each->name.job == weft_self.job)
            continue;
        int known = weft_peer_named(each->name);
        WEFT_HOLD(&changing);
        if (known >= 0)
            weft_remote_process_at(known)->address = *each; // it may have moved since
        else
            add_process(each, &place);
    }
    int lacking = weft_self.boot.size + (int)processes.count - weft_peer_count;
    if (lacking > 0)
        weft_peers_add(lacking);
    return WEFT_OK;
}

void weft_remote_process_add_groups(int peer, int change) {
    weft_remote_process *process = weft_remote_process_at(peer);
    process->groups += change;
    if (!process->groups && weft_on_process_unnamed)
        weft_on_process_unnamed(process);
}

void weft_remote_process_unlist(const weft_remote_process *process) {
    WEFT_HOLD(&changing);
    tdelete(process, &by_name, compare_names);
}

void weft_remote_process_free(weft_remote_process *process) {
    WEFT_HOLD(&changing);
    processes.items[process->peer - weft_self.boot.size] = NULL;
    weft_peers[process->peer] = (weft_peer){0};
    weft_remote_process_count--;
    explicit_bzero(process, sizeof *process);
    free(process);
}

void weft_remote_jobs_clear(void) {
    tdestroy(by_name, free);
    by_name = NULL;
    WEFT_CLEAR(processes);
    weft_remote_process_count = 0;
}
