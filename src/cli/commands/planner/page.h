// Web pages of results. Each is one file, with no scripts and nothing to fetch, and all text that
// came from a user is escaped.
#pragma once

#include "cli/commands/planner/network.h"
#include "plan/replay/replay.h"

// clang-format off
#define WEFT_PAGE_OPTION {"html", "FILE", "write the result there as a web page, with charts"}
// clang-format on

enum { WEFT_PAGE_WIDTH = 1000 }; // of a chart, in its own units

// The page is headed with the command and its operands.
void weft_page_begin(FILE *page, const weft_arguments *arguments);
void weft_page_end(FILE *page);

void weft_page_text(FILE *page, const char *text);
void weft_page_heading(FILE *page, int level, const char *text);

// The values of a result that are not lists; and a list of objects, with a column for each key.
void weft_page_result(FILE *page, const json_t *result);
void weft_page_table(FILE *page, const json_t *rows);

// Writes the colour for a value from 0 to 1, and a key to the colours.
void weft_page_colour(FILE *page, double value);
void weft_page_key(FILE *page, const char *label, double least, double most, const char *unit);

// Draws the network, with each cable coloured by the share of `seconds` for which its busier
// direction carries data. `busy` is in seconds, by link. The colours end at the share `most`.
void weft_page_fabric(FILE *page, const weft_fabric *fabric, const double *busy, double seconds,
                      double most, bool with_hosts);

typedef struct {
    const char *title;
    const weft_batch *batch;
} weft_page_view;

// If --html was given, writes the result and the load of each batch, all on one scale.
int weft_write_traffic_page(const weft_arguments *arguments, const json_t *result,
                            const weft_fabric *fabric, const weft_page_view *views, int count);

// Replays of the same policies, in the same order, on each of the command's fabrics in turn.
typedef struct {
    const weft_arguments *arguments;
    const json_t *result;
    weft_replay *replays;
    int fabrics, policies;
} weft_comparison;

void weft_write_replay_page(const void *comparison, FILE *page);

// The rows of a replay's result for one fabric, turned to have a column for each policy.
json_t *weft_measures_by_policy(const json_t *result, size_t fabric);
