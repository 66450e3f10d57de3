// Keeps a move from parting a rank from a file that it shares, or from giving it another.
//
// CRIU copies what has no name (unlinked files, memfds, shared memory, pipes), so that must be the
// rank's alone. It opens what has a name again, so if anyone writes to that, the new host must have
// the very same file under it, and otherwise a copy.
#pragma once

#include <sys/types.h>

#include "launch/proxy/link.h"

// Call it before entering a namespace, from which the host's other processes cannot be seen.
void weft_files_start(void);

// Fails if another of the rank's processes has inherited the descriptors of the one that uses MPI.
int weft_files_check_children(pid_t parent);

// For a frozen rank. Fails, naming the file, if it cannot move. Sends a WEFT_LINK_EXPECT for each
// file that the new host must have.
int weft_files_check_open(int link);

// Fails unless this host has the file.
int weft_files_expect(const weft_link_frame *frame);
