#include "engine/migrate/move.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/base.h"
#include "base/list.h"
#include "boot/boot.h"
#include "boot/spawn.h"
#include "engine/channel/channel.h"
#include "engine/channel/remote_link.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/host/cross_memory.h"
#include "engine/host/doorbell.h"
#include "engine/host/host.h"
#include "engine/migrate/remap.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"

static int relocations; // that this rank has proposed, and that are not yet in force
static bool retreated;
static _Atomic bool all_stop; // fixed for a move, though a plug-in may bring a transport meanwhile
static WEFT_ARRAY(weft_comm *) to_relocate; // held; they have movers, and this rank leads them
static int64_t clocks_apart;

static bool is_mover(void) {
    return weft_peer_is_moving(weft_self.boot.rank);
}

bool weft_move_stops(bool is_mover) {
    return is_mover || all_stop;
}

static bool has_stopped(void) {
    return weft_peers[weft_self.boot.rank].state != WEFT_CONNECTED;
}

static void set_state(weft_peer_state state) {
    if (weft_move_stops(is_mover())) {
        weft_peers[weft_self.boot.rank].state = state;
        return;
    }
    for (size_t i = 0; i < weft_movers.count; i++)
        weft_peers[weft_movers.items[i]].state = state;
}

// Those that the move concerns.
static void each_channel(void (*function)(weft_channel *channel)) {
    if (weft_move_stops(is_mover())) {
        weft_list_each_of (weft_channel, channel, &weft_channels, member)
            function(channel);
        return;
    }
    for (size_t i = 0; i < weft_movers.count; i++) {
        weft_channel *channel = weft_peers[weft_movers.items[i]].channel;
        if (channel)
            function(channel);
    }
}

// A member that is on this host and stays, if this rank moves; otherwise -1.
static int left_behind(const weft_comm *comm) {
    if (!is_mover())
        return -1;
    for (int rank = 0; rank < comm->size; rank++) {
        int peer = weft_group_peer(comm->group, rank);
        if (weft_peers[peer].locality == WEFT_HOST && !weft_peer_is_moving(peer))
            return peer;
    }
    return -1;
}

static int check_companions(bool force) {
    weft_list_each_of (const weft_window, window, &weft_windows, member) {
        int peer = window->flavour == WEFT_WINDOW_SHARED ? left_behind(window->comm) : -1;
        if (peer >= 0)
            return weft_fail(WEFT_ERR_OTHER,
                             "ranks %d and %d share a window from MPI_Win_allocate_shared, and can "
                             "only move together",
                             weft_self.boot.rank, peer);
    }
    weft_list_each_of (const weft_comm, comm, &weft_comms, member) {
        int peer = comm->together && !force ? left_behind(comm) : -1;
        if (peer >= 0)
            return weft_fail(WEFT_ERR_OTHER,
                             "ranks %d and %d have a communicator from MPI_Comm_split_type, so the "
                             "program may take them to share a host; move both, or use --force",
                             weft_self.boot.rank, peer);
    }
    return WEFT_OK;
}

int weft_move_check_alone(void) {
    if (weft_remote_jobs_named())
        return weft_fail(WEFT_ERR_OTHER,
                         "rank %d has a communicator or group with processes of another job; a job "
                         "that has spawned or connected cannot move until it has freed them",
                         weft_self.boot.rank);
    weft_spawned_jobs_reap();
    return WEFT_OK;
}

int weft_move_prepare(const int32_t *ranks, int count, bool force) {
    WEFT_TRY(weft_move_check_alone());
    all_stop = !weft_transports_can_close_peers();
    for (int i = 0; i < count; i++)
        if (!weft_peer_is_moving(ranks[i]))
            WEFT_PUSH(weft_movers, ranks[i]);
    return check_companions(force);
}

static void relocated(weft_request *request) {
    relocations--;
    weft_request_take_error(request);
    weft_request_release(request);
}

// Each group of an intercommunicator agrees by itself.
static void list_comms_with_movers(void) {
    weft_list_each_of (weft_comm, comm, &weft_comms, member) {
        bool leads = comm->rank == 0 && comm->size > 1;
        if (leads && comm->collectives && weft_comm_moving(comm))
            WEFT_PUSH(to_relocate, weft_comm_hold(comm));
    }
}

// Has their collectives choose again.
static void relocate_listed_comms(void) {
    for (size_t i = 0; i < to_relocate.count; i++) {
        relocations++;
        weft_request_then(weft_collective_relocate(to_relocate.items[i]), relocated, NULL);
        weft_comm_release(to_relocate.items[i]);
    }
    WEFT_CLEAR(to_relocate);
}

void weft_move_retreat(void) {
    retreated = true;
    list_comms_with_movers();
    relocate_listed_comms();
    weft_list_each_of (weft_window, window, &weft_windows, member)
        if (weft_comm_moving(window->comm))
            weft_window_choose(window);
}

bool weft_move_has_retreated(void) {
    bool pinned = false;
    weft_list_each_of (weft_comm, comm, &weft_comms, member) {
        if (comm->pins && weft_comm_moving(comm)) {
            weft_collective_take_due_changes(comm);
            pinned |= comm->pins;
        }
    }
    // A rank cannot stop its transports while a process of another job is still being closed.
    bool closing = weft_move_stops(is_mover()) && weft_remote_process_count;
    return !pinned && !relocations && !closing && !weft_switches_loading;
}

// Both ends of a link get the same value once the receiver has taken all that was sent.
static uint64_t link_mark(int sender, int receiver, uint32_t links, uint64_t frames) {
    uint64_t pair = (uint64_t)sender << 32 | (uint32_t)receiver;
    return links ? weft_mix(weft_mix(weft_mix(pair) + links) + frames) : 0;
}

static uint64_t balance;

static void add_to_balance(weft_channel *channel) {
    int self = weft_self.boot.rank;
    balance += link_mark(self, channel->peer, channel->links, channel->frames);
    if (channel->inlet)
        balance -= link_mark(channel->peer, self, channel->inlets, channel->inlet->frames);
    balance += !weft_channel_has_drained(channel);
}

// A channel that has drained sends no more, so the ranks need not count at the same moment.
uint64_t weft_move_drain(uint64_t nanoseconds) {
    set_state(WEFT_DRAINING);
    each_channel(weft_channel_drain);
    for (uint64_t end = weft_now() + nanoseconds; has_stopped() && weft_now() < end;)
        if (!weft_progress())
            sched_yield();
    // This part is zero in sum if the ranks agree on who stops.
    balance = all_stop;
    if (all_stop && weft_self.boot.rank == 0)
        balance -= (uint64_t)weft_self.boot.size;
    each_channel(add_to_balance);
    // A shared window may have been made since the move was allowed.
    return balance + !weft_move_has_retreated() + (check_companions(true) != WEFT_OK);
}

static int64_t wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// Its locality stays as it was until it is located again, so that ranks go on agreeing about it.
static void let_go_of_mailbox(int mover) {
    if (weft_peers[mover].mailbox)
        weft_exposures_forget(weft_peers[mover].mailbox);
    weft_peers[mover].mailbox = NULL;
}

int weft_move_park(void) {
    set_state(WEFT_PARKED);
    weft_self.moves++;
    weft_list_each_of (weft_window, window, &weft_windows, member)
        if (weft_comm_moving(window->comm))
            weft_window_unmap(window);
    if (is_mover())
        weft_remap_prepare();
    clocks_apart = (int64_t)weft_now() - wall_clock();
    weft_parked = has_stopped();
    if (weft_parked)
        return WEFT_OK;
    each_channel(weft_channel_unlink);
    for (size_t i = 0; i < weft_movers.count; i++) {
        weft_transports_close_peer(weft_movers.items[i]);
        let_go_of_mailbox(weft_movers.items[i]);
    }
    return weft_switch_listen_everywhere();
}

// A fresh table costs nothing for the peers that have never been used.
static void forget_all_places(void) {
    int count = weft_peer_count;
    weft_peers_clear();
    weft_peers_add(count);
    weft_list_each_of (weft_channel, channel, &weft_channels, member)
        weft_peers[channel->peer].channel = channel;
    set_state(WEFT_PARKED);
}

int weft_move_leave(void) {
    each_channel(weft_channel_unlink);
    weft_transports_stop();
    weft_remote_jobs_wipe_key();
    for (size_t i = 0; i < weft_movers.count; i++)
        let_go_of_mailbox(weft_movers.items[i]);
    forget_all_places();
    if (!is_mover())
        return WEFT_OK;
    weft_cross_memory_drop_views();
    weft_doorbell_depart();
    return weft_peers_withdraw_switch();
}

void weft_move_pack(void) {
    weft_remap_out();
    weft_host_depart();
}

int weft_move_unpack(const char *host) {
    // Monotonic clocks start when their hosts do.
    weft_self.clock_shift += (int64_t)weft_now() - wall_clock() - clocks_apart;
    snprintf(weft_self.host, sizeof weft_self.host, "%s", host);
    WEFT_TRY(weft_host_join());
    return weft_remap_in();
}

int weft_move_share(void) {
    weft_host_find_members();
    return weft_remap_share();
}

int weft_move_join(void) {
    if (is_mover()) {
        WEFT_TRY(weft_boot_put("host", weft_self.host, strlen(weft_self.host)));
        WEFT_TRY(weft_peers_publish_switch());
        WEFT_TRY(weft_doorbell_arrive());
    }
    weft_host_find_members();
    weft_parked = false;
    bool published;
    return weft_switch_start(&published);
}

static void resume_channel(weft_channel *channel) {
    weft_channel_locate(channel);
    weft_channel_resume(channel);
}

static void reconnect(void) {
    bool was_parked = weft_peer_state_of(weft_movers.items[0]) == WEFT_PARKED;
    set_state(WEFT_CONNECTED);
    each_channel(resume_channel);
    if (was_parked && weft_host.ranks < weft_self.boot.size)
        weft_switch_watch_neighbour();
    if (retreated)
        list_comms_with_movers();
    retreated = false;
    weft_movers.count = 0;
}

// What a rank that has stopped sends could arrive before its peer had taken this step.
void weft_move_locate(void) {
    if (has_stopped())
        return;
    for (size_t i = 0; i < weft_movers.count; i++)
        weft_peer_forget_place(weft_movers.items[i]);
    weft_host_find_members();
    reconnect();
}

void weft_move_finish(void) {
    if (weft_movers.count)
        reconnect();
    relocate_listed_comms();
}
