// Asks a job's first proxy for a move (launch/proxy/reception.c), and learns what came of it even
// if the command is interrupted or cut off meanwhile.
#pragma once

#include "cli/commands/steering/client.h"

// Gives the move's figures. From the first call on, SIGINT, SIGTERM and SIGHUP do not end the
// command: they call off this move, if it is not too late, and any later one.
int weft_move_request(weft_client *client, json_t *request, double timeout, json_t **figures);
