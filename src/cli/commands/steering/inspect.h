// What /proc tells of the user's ranks on this host, even of those that cannot answer.
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/error.h"

// Has an abstract socket's name after its prefix, and its inode.
typedef void weft_socket_function(const char *rest, ino_t inode, void *context);

// Calls it for the unconnected sockets of this host whose names begin with `prefix`.
int weft_sockets_each(const char *prefix, weft_socket_function *function, void *context);

// By a signal or a debugger.
bool weft_process_is_stopped(pid_t process);

// The copy of its hello that a rank has left (control/command/server.h), or NULL.
json_t *weft_process_description(pid_t process);

// Whether a launcher has started a process with Weft in it, for a job of that name.
bool weft_job_has_process(const char *name);

// As json_loads, for a rank's text: a program may give names that are not UTF-8. It may alter it.
json_t *weft_parse_answer(char *text);
