#include "engine/host/doorbell.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/local_socket.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/peer/remote_job.h"

static int doorbell = -1; // a datagram here ends this process's sleep
static int prober = -1;   // connects to other ranks' doorbells, and never rings them

static weft_local_address address_of(uint64_t job, int rank) {
    return weft_local_name("weft/%" PRIx64 "/doorbell/%d", job, rank);
}

static void ring(uint64_t job, int rank) {
    weft_local_address address = address_of(job, rank);
    sendto(doorbell, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address.name, address.length);
}

static void ring_own(void) {
    ring(weft_self.job, weft_self.boot.rank);
}

static void discard_rings(void) {
    char byte;
    while (recv(doorbell, &byte, 1, 0) >= 0)
        continue;
}

// The system call orders the caller's earlier stores before the sleeper's next loads.
void weft_doorbell_ring(weft_mailbox *mailbox) {
    if (atomic_exchange(&mailbox->asleep, 0))
        ring(mailbox->job, mailbox->rank);
}

// Doorbells have abstract names, which like loopback belong to one network namespace.
bool weft_peer_on_machine(int peer) {
    weft_process_name name = weft_peer_name(peer);
    weft_local_address address = address_of(name.job, (int)name.rank);
    return !weft_local_connect(prober, &address);
}

// Other threads may be using the descriptor, so its number stays.
static void renew_socket(int *descriptor) {
    int fresh = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*descriptor < 0) {
        *descriptor = fresh;
        return;
    }
    dup3(fresh, *descriptor, O_CLOEXEC);
    close(fresh);
}

void weft_doorbell_depart(void) {
    weft_progress_unwatch(doorbell);
    renew_socket(&doorbell);
    renew_socket(&prober);
}

int weft_doorbell_arrive(void) {
    weft_local_address address = address_of(weft_self.job, weft_self.boot.rank);
    if (doorbell < 0 || prober < 0 || weft_local_bind(doorbell, &address))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make the socket that wakes this rank: %m");
    return weft_progress_watch(doorbell, EPOLLIN);
}

int weft_doorbell_start(void) {
    weft_sleeper.interrupt = ring_own;
    weft_sleeper.woken = discard_rings;
    renew_socket(&doorbell);
    renew_socket(&prober);
    return weft_doorbell_arrive();
}

void weft_doorbell_stop(void) {
    close(doorbell);
    close(prober);
    doorbell = prober = -1;
}
