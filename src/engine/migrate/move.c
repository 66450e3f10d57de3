#include "engine/migrate/move.h"

#include "engine/channel/channel.h"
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
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"

static int relocations; // that this rank has proposed, and that are not yet in force
static bool retreated, parked, was_leaving;
static int64_t clocks_apart;

static bool is_mover(void) {
    return weft_peers[weft_self.boot.rank].moving;
}

// A member that is on this host and stays, if this rank moves; otherwise -1.
static int left_behind(const weft_comm *comm) {
    for (int rank = 0; rank < comm->size && is_mover(); rank++) {
        int peer = weft_group_peer(comm->group, rank);
        if (weft_peers[peer].locality == WEFT_HOST && !weft_peers[peer].moving)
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

int weft_move_prepare(const int32_t *ranks, int count, bool force) {
    if (weft_peer_count > weft_self.boot.size)
        return weft_fail(WEFT_ERR_OTHER,
                         "a job that has met other jobs, by spawning or connecting, "
                         "cannot move");
    for (int i = 0; i < count; i++)
        weft_peers[ranks[i]].moving = true;
    return check_companions(force);
}

static void relocated(weft_request *request) {
    relocations--;
    weft_request_take_error(request);
    weft_request_release(request);
}

// Has every communicator and window with a mover choose again. Each group of an
// intercommunicator agrees by itself.
static void reconsider(void) {
    weft_list_each_of (weft_comm, comm, &weft_comms, member) {
        if (comm->rank || comm->size == 1 || !comm->collectives || !weft_comm_moving(comm))
            continue;
        relocations++;
        weft_request_then(weft_collective_relocate(comm), relocated, NULL);
    }
    weft_list_each_of (weft_window, window, &weft_windows, member)
        if (weft_comm_moving(window->comm))
            weft_window_choose(window);
}

void weft_move_retreat(void) {
    retreated = true;
    reconsider();
}

bool weft_move_has_retreated(void) {
    bool pinned = false;
    weft_list_each_of (weft_comm, comm, &weft_comms, member) {
        if (comm->pins && weft_comm_moving(comm)) {
            weft_collective_settle(comm);
            pinned |= comm->pins;
        }
    }
    return !pinned && !relocations;
}

// Both ends of a link get the same value once the receiver has taken all that was sent.
static uint64_t link_mark(int sender, int receiver, uint32_t links, uint64_t frames) {
    uint64_t pair = (uint64_t)sender << 32 | (uint32_t)receiver;
    return links ? weft_mix(weft_mix(weft_mix(pair) + links) + frames) : 0;
}

uint64_t weft_move_drain(uint64_t nanoseconds) {
    weft_streams_held = true;
    for (uint64_t end = weft_now() + nanoseconds; weft_now() < end;)
        if (!weft_progress())
            sched_yield();
    int self = weft_self.boot.rank;
    uint64_t balance = 0;
    weft_list_each_of (const weft_channel, channel, &weft_channels, member) {
        balance += link_mark(self, channel->peer, channel->links, channel->frames);
        if (channel->inlet)
            balance -= link_mark(channel->peer, self, channel->inlets, channel->inlet->frames);
        balance += !weft_list_empty(&channel->send_queue);
    }
    // A shared window may have been made since the move was allowed.
    return balance + !weft_move_has_retreated() + (check_companions(true) != WEFT_OK);
}

static int64_t wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void weft_move_park(void) {
    parked = true;
    was_leaving = weft_leaving;
    weft_leaving = true;
    weft_list_each_of (weft_window, window, &weft_windows, member)
        if (weft_comm_moving(window->comm))
            weft_window_unmap(window);
    if (is_mover())
        weft_remap_prepare();
    clocks_apart = (int64_t)weft_now() - wall_clock();
}

static void unlink_channel(weft_channel *channel) {
    weft_channel_close(channel);
    channel->link = NULL;
    channel->inlet = NULL;
    channel->links = channel->inlets = 0;
    channel->frames = channel->short_limit = 0;
}

int weft_move_leave(void) {
    weft_list_each_of (weft_channel, channel, &weft_channels, member)
        unlink_channel(channel);
    weft_transports_stop();
    weft_self.moves++;
    for (int peer = 0; peer < weft_self.boot.size; peer++)
        if (weft_peers[peer].moving && weft_peers[peer].mailbox)
            weft_exposures_forget(weft_peers[peer].mailbox);
    WEFT_TRY(weft_peers_relocate(is_mover()));
    if (is_mover()) {
        weft_cross_memory_drop_views();
        weft_doorbell_depart();
    }
    return WEFT_OK;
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
    if (!is_mover())
        return WEFT_OK;
    WEFT_TRY(weft_boot_put("host", weft_self.host, strlen(weft_self.host)));
    WEFT_TRY(weft_peers_publish_switch());
    return weft_doorbell_arrive();
}

int weft_move_find_peers(void) {
    weft_host_find_members();
    bool published;
    return weft_switch_start(&published);
}

void weft_move_advance(void) {
    if (parked) {
        weft_leaving = was_leaving;
        weft_list_each_of (weft_channel, channel, &weft_channels, member)
            weft_peer_locate(channel->peer);
        if (weft_host.ranks < weft_self.boot.size)
            weft_switch_watch_neighbour();
    }
    weft_streams_release();
    if (retreated)
        reconsider();
    for (int peer = 0; peer < weft_self.boot.size; peer++)
        if (weft_peers[peer].moving)
            weft_peers[peer].moving = false;
    retreated = parked = false;
}
