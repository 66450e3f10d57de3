/* A policy written as a function: for weft_set_policy (weft.h) and plug-ins (weft_module.h). */
#ifndef WEFT_POLICY_H
#define WEFT_POLICY_H

#include <stddef.h>

/* A question. Later versions may add members at the end. No string is NULL. */
typedef struct weft_query {
    const char *slot;
    size_t bytes;             /* a power of two, standing for the sizes above its half; or 0 */
    const char *locality;     /* "self", "host", "switch" or "remote" */
    int rank;                 /* of this process, in MPI_COMM_WORLD */
    int peer;                 /* its rank in MPI_COMM_WORLD, or -1 */
    int ranks;                /* of the communicator, or else of the job */
    const char *communicator; /* its name, or "" */
    const char *phase;        /* or "" */
    const char *service;      /* the class: "none", "latency", "bandwidth" or "integrity" */
} weft_query;

/* Returns the name of a module, or NULL to leave the choice to the rules. Answers are remembered
 * until something changes. It runs inside MPI calls, and must make none. */
typedef const char *weft_policy_function(const weft_query *query, void *context);

#endif
