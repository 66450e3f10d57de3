// Holds a rank's threads still while its memory is exchanged and copied, without their noticing.
//
// The shim traces them, which no signal mask can keep off and which runs no handler. A system
// call that this interrupts begins again when they go on.
#pragma once

#include <sys/types.h>

#include "base/array.h"
#include "boot/proxy.h"

// The processes below this one, parents first. CRIU takes them all, whatever their groups.
weft_ints weft_descendants(void);
void weft_descendants_signal(int number);

// Stops every thread of those processes but the message's `spared`, within its time-out. They stay
// stopped through a SIGCONT. Thaw after a failure too.
int weft_freeze(const weft_proxy_message *message);
void weft_thaw(void);

// Call it when waitpid reports a stop. It lets go of a thread that stopped too late for its freeze.
void weft_freezer_notice(pid_t thread);
