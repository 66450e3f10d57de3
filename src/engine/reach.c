// Copying from and to the private memory of another rank on this host.
#include <sys/uio.h>

#include "engine/peer.h"

typedef ssize_t mover(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                      unsigned long, unsigned long);

// The kernel moves less than 2 GiB in a call.
static bool move(mover *call, pid_t pid, const void *local, uint64_t remote, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        struct iovec here = {(char *)local + done, bytes - done};
        struct iovec there = {(void *)(uintptr_t)(remote + done), bytes - done};
        ssize_t moved = call(pid, &here, 1, &there, 1, 0);
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

// Across process id namespaces the peer's number may name someone else, even this process, so the
// first use checks that the peer's mailbox is where the peer said.
static bool reachable(weft_peer *peer) {
    const weft_mailbox *mailbox = peer->mailbox;
    if (!mailbox)
        return false;
    if (!peer->reachable) {
        weft_mailbox seen = {0};
        bool same = mailbox->pid != weft_host.mailbox->pid &&
                    move(process_vm_readv, mailbox->pid, &seen, mailbox->address, sizeof seen) &&
                    seen.job == mailbox->job && seen.rank == mailbox->rank;
        peer->reachable = same ? 1 : -1;
    }
    return peer->reachable > 0;
}

bool weft_host_read(int peer, void *local, uint64_t remote, size_t bytes) {
    weft_peer *other = &weft_peers[peer];
    if (other->locality != WEFT_SELF)
        return reachable(other) &&
               move(process_vm_readv, other->mailbox->pid, local, remote, bytes);
    if (bytes)
        memmove(local, (void *)(uintptr_t)remote, bytes);
    return true;
}

bool weft_host_write(int peer, uint64_t remote, const void *local, size_t bytes) {
    weft_peer *other = &weft_peers[peer];
    if (other->locality != WEFT_SELF)
        return reachable(other) &&
               move(process_vm_writev, other->mailbox->pid, local, remote, bytes);
    if (bytes)
        memmove((void *)(uintptr_t)remote, local, bytes);
    return true;
}
