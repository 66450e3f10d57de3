// Where this copy of Weft is installed, and how a program is made to use it. Everything is found
// from the running executable, so the tree can be moved.
#pragma once

#include "base/words.h"

// The loader's audit module, from the library folder.
#define WEFT_REDIRECT_MODULE "weft/redirect.so"

// An audited loader fixes the room for static thread-local storage before it has seen the program's
// libraries, and every thread's stack pays for that room. This much is the loader's own 512 spare
// bytes, and enough for Weft and the usual runtimes. The module gets more for a program that needs
// it.
#define WEFT_ROOM_TUNABLE "glibc.rtld.optional_static_tls="
#define WEFT_USUAL_ROOM "2048"

// The folder that holds bin/, lib/ and include/.
const char *weft_prefix(void);

// As execvp, but by way of `weft keep` if the rank needs a proxy (boot/proxy.h) and has none yet.
// Allocates nothing.
void weft_execute(const char *place, char *const *command);

// Sets this process's environment so that programs started from it load Weft in place of their MPI.
int weft_redirect(void);

// Fails unless `host` can be given to a remote shell.
int weft_check_host(const char *host);

// A remote shell joins its words into one line for another shell. This gives the text as one word
// of that line, to be freed.
char *weft_quote(const char *text);

// The command line for `weft COMMAND` there, where Weft must be at the same path; or with no `host`
// here. Its words are to be freed.
weft_words weft_command_on(const char *host, const char *command);
