/* Steering Weft from the program; docs/steering.md has examples.
 *
 * Each function that returns int gives MPI_SUCCESS, or an error code that MPI_Error_string
 * explains. None calls an error handler, and after an error nothing has changed. They are as safe
 * for threads as MPI is, and those without a communicator may come before MPI_Init. */
#ifndef WEFT_H
#define WEFT_H

#include "mpi.h"
#include "weft_policy.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Puts rules, with `;` or new lines between, ahead of the policy and in place of earlier ones for
 * the same slots: "transport = tcp; filter = compress when bytes > 4K". `SLOT = default` takes them
 * back. They govern what this process sends, and the collectives of communicators in which it is
 * rank 0. Returns once they are in force, for which the peers concerned must be in MPI calls. */
int weft_set(const char *rules);

/* The same for one intracommunicator: its messages, its collectives, and the channels between its
 * ranks. Collective, with the same rules on every rank. If one rank fails, all do. */
int weft_comm_set(MPI_Comm comm, const char *rules);

/* What rules see as `phase` (any name of up to 63 bytes; NULL for none) and `class` ("latency",
 * "bandwidth", "integrity" or "none"). Neither waits for another rank, and ranks may differ. */
int weft_set_phase(const char *phase);
int weft_set_class(const char *service);

/* Has `function` asked before the policy's rules; NULL ends that. Setting it again forgets its
 * earlier answers. Waits as weft_set does. */
int weft_set_policy(weft_policy_function *function, void *context);

/* The module that `slot` now offers first for `bytes`, sent on `comm` to `rank`. Slots that do not
 * depend on a size or a rank ignore them. The name lives as long as the process. */
int weft_get(MPI_Comm comm, int rank, const char *slot, size_t bytes, const char **module);

/* Moves `count` ranks of MPI_COMM_WORLD to `host`, as `weft migrate` does; the caller may be one of
 * them. One rank calls it, and all others must make MPI calls meanwhile. `flags` is 0 or
 * WEFT_MIGRATE_FORCE. docs/migration.md has the rest. */
#define WEFT_MIGRATE_FORCE 1
int weft_migrate(int count, const int ranks[], const char *host, int flags);

/* How many moves there have been. */
int weft_topology_epoch(void);

/* Has `function` called on this rank after each move, inside one of the program's MPI calls; NULL
 * ends that. It may ask MPI questions, but must not communicate. */
typedef void weft_topology_function(int epoch, void *context);
int weft_set_topology_callback(weft_topology_function *function, void *context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
