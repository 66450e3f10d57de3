// Other libraries' extensions: the few that have an answer here, and a refusal for the rest.
#include "base/error.h"
#include "engine/core/request.h"
#include "mpi/chapter.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/request.h"

static int decline(void) {
    return weft_fail(WEFT_ERR_UNSUPPORTED_OPERATION, "Weft lacks this extension");
}

#ifndef MPI_ABI
static int mpi_request_is_complete(MPI_Request handle) {
    bool locked = weft_enter();
    const weft_request *request = weft_request_numbered(WEFT_NUMBER(handle));
    bool complete = !request || !request->steps;
    weft_leave(locked);
    return complete;
}
#endif

#include "api/extension.inc"
