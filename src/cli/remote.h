// Running `weft` itself on another host, where it must be at the same path.
#pragma once

#include "base/words.h"

// Fails unless `host` can be given to a remote shell.
int weft_check_host(const char *host);

// The command line for `weft COMMAND` there, or with no `host` here. Its words are to be freed.
weft_words weft_command_on(const char *host, const char *command);
