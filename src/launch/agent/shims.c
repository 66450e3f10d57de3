#include "launch/agent/shims.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/setting.h"
#include "boot/agent.h"
#include "launch/agent/agent.h"
#include "launch/agent/leftovers.h"
#include "launch/agent/output.h"
#include "launch/agent/program.h"
#include "launch/agent/tree/login.h"
#include "launch/agent/tree/tree.h"
#include "launch/install.h"

typedef struct {
    pid_t process;
    int adoption; // mpiexec's number for it
} shim;

static WEFT_ARRAY(shim) shims;

void weft_shims_prepare(void) {
    static char *prefix;
    if (!prefix) {
        prefix = weft_format("%s/weft-image-%" PRIx64 "-", weft_setting("TMPDIR", "/tmp"),
                             weft_agent.id);
        weft_leftovers_expect(WEFT_LEFTOVER_IMAGES, prefix);
    }
    setenv(WEFT_IMAGE_PREFIX, prefix, true);
}

static void report_gone(int adoption, const char *reason) {
    weft_tree_up(
        (weft_tree_message){WEFT_REPORT_SHIM_GONE, .number = adoption, WEFT_WITH_TEXT(reason)});
}

static int start(const weft_tree_message *order, const int streams[3], pid_t *process) {
    if (!weft_write_all(streams[STDIN_FILENO], order->payload, order->bytes) ||
        lseek(streams[STDIN_FILENO], 0, SEEK_SET))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot write the invitation: %m");
    weft_program_restore_environment(); // which notes what it is, if nothing has yet
    weft_shims_prepare();
    weft_agent_announce(weft_agent.id, order->rank, 0);
    weft_words command = weft_command_on(NULL, "ward");
    int failure = weft_start_apart(command.items, environ, streams, process);
    weft_words_free(&command);
    weft_program_restore_environment();
    return failure;
}

// Gives the writing end, or -1.
static int open_output(int rank, int stream) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    weft_output_add(ends[0], rank, stream);
    return ends[1];
}

void weft_shims_start(const weft_tree_message *order) {
    if (weft_agent.finish)
        return;
    int streams[] = {memfd_create("invitation", MFD_CLOEXEC),
                     open_output(order->rank, STDOUT_FILENO),
                     open_output(order->rank, STDERR_FILENO)};
    shim made = {.adoption = order->number};
    int failure = start(order, streams, &made.process);
    for (size_t i = 0; i < WEFT_COUNT(streams); i++)
        close(streams[i]);
    if (failure)
        report_gone(made.adoption, weft_error_text());
    else
        WEFT_PUSH(shims, made);
}

// Its proxy hears this reason only if the shim never reached it.
void weft_shims_reaped(pid_t process) {
    for (size_t i = 0; i < shims.count; i++) {
        shim ended = shims.items[i];
        if (ended.process != process)
            continue;
        shims.items[i] = shims.items[--shims.count];
        WEFT_SCOPED char *own_images = weft_format("%d-", process);
        weft_leftovers_remove(own_images);
        report_gone(ended.adoption, "it cannot connect to the host on which the rank was started");
        return;
    }
}
