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

// The first word of the command line of an mpiexec that stands in for a rank (mpiexec/stand_in.h).
#define WEFT_AS_STAND_IN "--weft-stand-in"

// The variable in which an agent tells its shims how the paths of images are to begin.
#define WEFT_IMAGE_PREFIX "WEFT_IMAGE_PREFIX"

// Whether a rank with this process's environment needs a proxy (boot/proxy.h) and has none yet.
bool weft_needs_proxy(void);

// As execvp, but if the rank needs a proxy, by way of what provides one. The first is for an agent,
// and the second for other launchers. They allocate nothing.
void weft_execute_under_agent(const char *place, char *const *command);
void weft_execute(const char *place, char *const *command);

void weft_set_number(const char *variable, int value);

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
