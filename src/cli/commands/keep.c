// The two processes that stand between an agent and a rank that can move (launch/proxy/proxy.h).

#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "cli/command.h"
#include "engine/core/identity.h"
#include "launch/proxy/link.h"
#include "launch/proxy/proxy.h"

static int keep(const weft_arguments *arguments, json_t *result) {
    (void)result;
    weft_proxy_run(arguments->operands);
}

static int ward(const weft_arguments *arguments, json_t *result) {
    (void)arguments, (void)result;
    static weft_invitation invitation;
    if (!weft_read_all(STDIN_FILENO, &invitation, sizeof invitation))
        return weft_fail(WEFT_ERR_INPUT, "there is no invitation on standard input");
    weft_self = invitation.identity;
    if (*invitation.criu)
        setenv("WEFT_CRIU", invitation.criu, true);
    int link;
    // Its output is the job's. The agent tells the proxy of a shim that has come to nothing.
    if (weft_link_dial(&invitation.address, weft_self.boot.rank, &link))
        _exit(1);
    weft_shim_adopt(link, &invitation);
}

const weft_command weft_command_keep = {
    .name = "keep",
    .operands = "PROGRAM [ARGUMENT...]",
    .summary = "Stand in for a rank that can move; an agent starts it itself",
    .internal = true,
    .becomes_rank = true,
    .run = keep,
};

const weft_command weft_command_ward = {
    .name = "ward",
    .summary = "Receive a rank on its new host; a move starts it itself",
    .internal = true,
    .run = ward,
};
