// Web pages of results. Each is one file, with no scripts and nothing to fetch, and all text that
// came from a user is escaped.
#pragma once

#include <stdio.h>

#include "base/base.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "flow/batch.h"
#include "plan/replay/replay.h"

// clang-format off
#define WEFT_PAGE_OPTION {"html", "FILE", "write the result there as a web page, with charts"}
// clang-format on

enum { WEFT_PAGE_WIDTH = 1000 }; // of a chart, in its own units

#define WEFT_PAGE_END "</body></html>\n"

// Begins the page that --html names with the command, its operands and the values of its result
// that are not lists. Gives NULL as weft_option_output does.
FILE *weft_page_begin(const weft_arguments *arguments, const json_t *result);

// Writes an element that holds only text, whose attributes may follow its tag.
WEFT_PRINTF(3) void weft_page_text(FILE *page, const char *tag, const char *format, ...);

// Writes a heading and a list of objects, with a column for each key; or for an empty list,
// nothing.
void weft_page_table(FILE *page, const char *tag, const char *heading, const json_t *rows);

// Draws a bar for each row's `key`, named by its `label`, with its change against the first.
void weft_page_bars(FILE *page, const char *heading, const json_t *rows, const char *label,
                    const char *key);

typedef struct {
    char text[48];
} weft_label;

// Such as 250 µs, 3.5 h or 12 days.
weft_label weft_duration_label(double seconds);

// Writes a result's key as words.
void weft_page_name(FILE *page, const char *tag, const char *key);

// A result's value with the unit that its key implies. The caller frees it.
char *weft_page_value(const char *key, const json_t *value);

// The colour for a value from 0 to 1, as 0xRRGGBB; and a key to the colours.
int weft_page_colour(double value);
void weft_page_key(FILE *page, const char *label, double least, double most, const char *unit);

// Draws the network, with its switches in groups if they are many, and each cable or bundle
// coloured by the share of `seconds` for which its busier
// direction carries data. `busy` is in seconds, by link. The colours end at the share `most`.
void weft_page_fabric(FILE *page, const weft_fabric *fabric, const double *busy, double seconds,
                      double most, bool with_hosts);

// The same for the links of a batch, under a heading.
void weft_page_load(FILE *page, const char *heading, const weft_fabric *fabric,
                    const weft_batch *batch, double seconds);

// Draws replays on one fabric, in charts that share their scales.
void weft_page_replays(FILE *page, const weft_replay *replays, int count);

// Tabulates the measures of replays, with their changes against the first. The result has so many
// policies on each fabric in turn.
void weft_page_comparison(FILE *page, const json_t *result, size_t policies);

// A link as its two ends, such as leaf0,spine1; null for -1.
json_t *weft_link_ends(const weft_fabric *fabric, int link);
