#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "cli/command.h"
#include "fabric/text.h"

// Replaces the text with what a file holds, and closes the file.
static int read_back(int descriptor, const char *name, weft_text *text) {
    WEFT_SCOPED char *path = weft_format("/proc/self/fd/%d", descriptor);
    weft_text_free(text);
    int failure = weft_text_open(text, path);
    text->name = name;
    close(descriptor);
    return failure;
}

int weft_capture(const char *const *command, char *const *environment, weft_text *output) {
    static weft_text printed, errors;
    int files[] = {-1, memfd_create("output", MFD_CLOEXEC), memfd_create("errors", MFD_CLOEXEC)};
    if (files[1] < 0 || files[2] < 0)
        weft_panic("cannot hold the output of %s: %m", command[0]);
    pid_t child;
    int status = 0;
    int failure = weft_start_program((char **)command, environment, files, &child);
    if (!failure && waitpid(child, &status, 0) != child)
        failure = weft_fail(WEFT_ERR_SYSTEM, "cannot wait for %s: %m", command[0]);
    *output = (weft_text){.rest = ""};
    WEFT_TRY(read_back(files[1], command[0], &printed));
    WEFT_TRY(read_back(files[2], command[0], &errors));
    *output = printed;
    if (status)
        return weft_fail(WEFT_ERR_SYSTEM, "%s failed: %s", basename(command[0]),
                         weft_trim(errors.data));
    fputs(errors.data, stderr);
    return failure;
}
