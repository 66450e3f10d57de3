// Buffered sends. An attached buffer only sets how much may be outstanding: the copies are on the
// heap, so that fragmentation never fails a send that the standard's accounting allows.
#pragma once

#include "engine/comm.h"
#include "engine/data.h"

int weft_send_buffered(weft_comm *comm, int rank, int tag, const weft_data *data);

// Waits for the sends from a session's buffer, if it has one, and detaches it.
int weft_session_drop_buffer(uint32_t session);
