// Publishing and looking up service names. They are files, so the work is done without the lock.
#include <stdlib.h>

#include "base/error.h"
#include "boot/service.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/peer/remote_job.h"
#include "mpi/chapter.h"

static int mpi_publish_name(const char *service, const char *port) {
    WEFT_WITHOUT_LOCK;
    return weft_service_publish(weft_self.job, service, port);
}

static int mpi_unpublish_name(const char *service, const char *port) {
    WEFT_WITHOUT_LOCK;
    return weft_service_unpublish(weft_self.job, service, port);
}

static int preference_for(uint64_t job) {
    enum { UNKNOWN_JOB, CONNECTED_JOB, OWN_JOB };
    if (job == weft_self.job)
        return OWN_JOB;
    bool connected = weft_peer_named((weft_process_name){job, 0}) >= 0;
    return connected ? CONNECTED_JOB : UNKNOWN_JOB;
}

static int list_publishers(const char *service, weft_publishers *publishers) {
    WEFT_WITHOUT_LOCK;
    return weft_service_publishers(service, publishers);
}

static int mpi_lookup_name(const char *service, char *port) {
    weft_publishers publishers = {0};
    WEFT_TRY(list_publishers(service, &publishers));
    for (size_t i = 0; i < publishers.count; i++)
        publishers.items[i].preference = preference_for(publishers.items[i].job);
    WEFT_WITHOUT_LOCK;
    int error = weft_service_look_up(service, &publishers, port, MPI_MAX_PORT_NAME);
    free(publishers.items);
    return error;
}

#include "api/names.inc"
