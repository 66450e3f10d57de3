// Gives a forked child its own copy of the blocks that lie in the host's file.
#pragma once

// Registers the handlers, unless that is done. They must be the first, so that the child has its
// copy before any other library's handler runs, in the child or in the parent.
void heap_fork_watch(void);

// Takes a descriptor of the file that will outlast MPI_Finalize. Returns it, or -1.
int heap_fork_keep_file(int descriptor);
