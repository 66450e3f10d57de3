// The socket at which the job's processes on this host call their agent (boot/agent.h).
#pragma once

int weft_callers_listen(void);
