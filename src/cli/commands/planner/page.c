// The frame of a page, its tables and its bars.

#include "cli/commands/planner/page.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1000px;"
    "margin:2em auto;padding:0 1em}"
    "h1{margin-bottom:0}h2{margin-top:1.8em;border-bottom:1px solid #ccd2da}h4{margin:1em 0 0}"
    "h2,h3,code,dd,p,td{overflow-wrap:anywhere}p{color:#505a68;margin:.4em 0}"
    "dl{display:flex;flex-wrap:wrap;gap:.6em 2.2em}dt{color:#505a68;font-size:13px}dd{margin:0}"
    ".table{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{padding:.2em .6em;text-align:right;border-bottom:1px solid #e3e7ec}"
    "td{white-space:nowrap}th{vertical-align:bottom;font-size:13px}"
    "td:first-child,th:first-child{text-align:left;padding-left:0}"
    "td{vertical-align:top}small{color:#505a68}td.long{white-space:normal;min-width:12em;text-"
    "align:left}"
    "svg{width:100%;display:block}text{font-size:13px;fill:#505a68}path{fill:none}"
    ".rule{stroke:#d5dae1}.box{stroke:#505a68;stroke-width:.7}"
    ".name{font-size:11px;fill:#1c2430;text-anchor:middle}.light{fill:#fff}"
    "i{display:inline-block;width:1.4em;height:.8em}p span{white-space:nowrap;margin-right:1em}"
    ".bars td+td{text-align:left;width:58%}.bars i{background:#0072b2;margin-right:.5em}";

static void write_escaped(FILE *page, const char *text) {
    for (const char *at = text; *at; at++)
        fprintf(page, strchr("<>&\"'", *at) ? "&#%d;" : "%c", *at);
}

void weft_page_text(FILE *page, const char *tag, const char *format, ...) {
    WEFT_SCOPED char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        weft_panic("out of memory");
    va_end(arguments);
    fprintf(page, "<%s>", tag);
    write_escaped(page, text);
    fprintf(page, "</%.*s>", (int)strcspn(tag, " "), tag);
}

typedef struct {
    double size;
    const char *name;
} unit;

// In the largest unit of which there is at least one, to three figures.
static weft_label in_units(double value, const unit *units, size_t count) {
    size_t chosen = 0;
    while (chosen + 1 < count && fabs(value) >= units[chosen + 1].size)
        chosen++;
    weft_label label;
    value /= units[chosen].size;
    if (value == 1 && !strcmp(units[chosen].name, "days"))
        return (weft_label){"1 day"};
    int figures = fabs(value) < 999.5 ? 3 : 15;
    snprintf(label.text, sizeof label.text, "%.*g %s", figures, figures > 3 ? round(value) : value,
             units[chosen].name);
    return label;
}

weft_label weft_duration_label(double seconds) {
    static const unit brief[] = {{1e-9, "ns"}, {1e-6, "µs"}, {1e-3, "ms"}};
    static const unit usual[] = {{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "days"}};
    if (seconds > 0 && seconds < 1)
        return in_units(seconds, brief, WEFT_COUNT(brief));
    return in_units(seconds, usual, WEFT_COUNT(usual));
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

// Whole numbers get a mark between thousands.
static char *grouped(double number) {
    if (fabs(number) < 1000)
        return weft_format("%.0f", number);
    WEFT_SCOPED char *higher = grouped(trunc(number / 1000));
    return weft_format("%s,%03.0f", higher, fabs(fmod(number, 1000)));
}

char *weft_page_value(const char *key, const json_t *value) {
    static const unit sizes[] = {{1, "B"},        {0x1p10, "KiB"}, {0x1p20, "MiB"},
                                 {0x1p30, "GiB"}, {0x1p40, "TiB"}, {0x1p50, "PiB"}};
    if (!json_is_number(value) || !strcmp(key, "seed"))
        return weft_describe(value);
    double number = json_number_value(value);
    bool is_time = ends_with(key, "seconds") || ends_with(key, "wait") ||
                   ends_with(key, "turnaround") || ends_with(key, "makespan");
    if (is_time)
        return weft_copy_text(weft_duration_label(number).text);
    if (ends_with(key, "bytes"))
        return weft_copy_text(in_units(number, sizes, WEFT_COUNT(sizes)).text);
    if (ends_with(key, "change"))
        return weft_format("%+.1f%%", 100 * number);
    if (ends_with(key, "share") || ends_with(key, "utilization") || !strcmp(key, "fragmentation"))
        return weft_format("%.3g%%", 100 * number);
    if (json_is_integer(value) || fabs(number) >= 1000)
        return grouped(round(number));
    return weft_format("%.4g", number);
}

// A time is not given in seconds here, so its name does not say that it is.
void weft_page_name(FILE *page, const char *tag, const char *key) {
    WEFT_SCOPED char *words =
        ends_with(key, "seconds")
            ? weft_format("%.*stime", (int)(strlen(key) - strlen("seconds")), key)
            : weft_copy_text(key);
    for (char *at = words; (at = strchr(at, '_'));)
        *at = ' ';
    weft_page_text(page, tag, "%s", words);
}

static void write_facts(FILE *page, const json_t *result) {
    const char *key;
    json_t *value;
    fputs("<dl>", page);
    json_object_foreach ((json_t *)result, key, value) {
        bool in_a_table = json_is_array(value) || !strcmp(key, "logged");
        if (in_a_table || (json_is_object(value) && !json_object_size(value)))
            continue;
        fputs("<div>", page);
        weft_page_name(page, "dt", key);
        WEFT_SCOPED char *text = weft_page_value(key, value);
        weft_page_text(page, "dd", "%s", text);
        fputs("</div>", page);
    }
    fputs("</dl>\n", page);
    size_t index;
    json_array_foreach (json_object_get(result, "assumed"), index, value)
        weft_page_text(page, "p", "Assumed: %s", json_string_value(value));
}

FILE *weft_page_begin(const weft_arguments *arguments, const json_t *result) {
    FILE *page = weft_option_output(arguments, "html");
    if (!page)
        return NULL;
    const char *name = arguments->command->name;
    fprintf(page,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">"
            "<title>weft %s</title><style>%s</style></head><body>\n<h1>weft %s</h1><p>",
            name, style, name);
    for (int i = 0; i < arguments->count; i++)
        weft_page_text(page, "code", "%s ", arguments->operands[i]);
    fputs("</p>\n", page);
    write_facts(page, result);
    return page;
}

// A long text may wrap, and does so after a comma if it can.
static void write_cell(FILE *page, char *text) {
    enum { LONG_CELL = 28 };
    if (strlen(text) <= LONG_CELL) {
        weft_page_text(page, "td", "%s", text);
        return;
    }
    fputs("<td class=\"long\">", page);
    while (text) {
        write_escaped(page, strsep(&text, ","));
        fputs(text ? ",<wbr>" : "</td>", page);
    }
}

void weft_page_table(FILE *page, const char *tag, const char *heading, const json_t *rows) {
    enum { MOST_ROWS = 100 };
    size_t count = json_array_size(rows);
    if (!count)
        return;
    weft_page_text(page, tag, "%c%s",
                   strcmp(tag, "h2") ? *heading : toupper((unsigned char)*heading), heading + 1);
    if (count > MOST_ROWS)
        fprintf(page, "<p>These are the first %d of %zu; --json has all.</p>", MOST_ROWS, count);
    fputs("<div class=\"table\"><table><tr>", page);
    const char *key;
    json_t *value;
    json_object_foreach (json_array_get(rows, 0), key, value)
        weft_page_name(page, "th", key);
    for (size_t i = 0; i < WEFT_MIN(count, MOST_ROWS); i++) {
        fputs("</tr>\n<tr>", page);
        json_object_foreach (json_array_get(rows, 0), key, value) {
            WEFT_SCOPED char *text =
                weft_page_value(key, json_object_get(json_array_get(rows, i), key));
            write_cell(page, text);
        }
    }
    fputs("</tr></table></div>\n", page);
}

void weft_page_bars(FILE *page, const char *heading, const json_t *rows, const char *label,
                    const char *key) {
    double most = 0, first = json_number_value(json_object_get(json_array_get(rows, 0), key));
    json_t *row;
    size_t index;
    json_array_foreach (rows, index, row)
        most = fmax(most, json_number_value(json_object_get(row, key)));
    if (most <= 0)
        return;
    weft_page_text(page, "h3", "%s", heading);
    fputs("<table class=\"bars\" width=\"100%\">", page);
    json_array_foreach (rows, index, row) {
        const json_t *value = json_object_get(row, key);
        WEFT_SCOPED char *name = weft_describe(json_object_get(row, label));
        WEFT_SCOPED char *text = weft_page_value(key, value);
        fputs("<tr>", page);
        weft_page_text(page, "td class=\"long\"", "%s", name);
        fprintf(page, "<td><i style=\"width:%.1f%%\"></i>%s", 70 * json_number_value(value) / most,
                text);
        if (index && first > 0)
            fprintf(page, " (%+.1f%%)", 100 * (json_number_value(value) / first - 1));
        fputs("</td></tr>\n", page);
    }
    fputs("</table>\n", page);
}

// From pale blue through amber to dark red, ever darker, so that it reads without colour too.
int weft_page_colour(double value) {
    static const int stops[3][3] = {{176, 205, 232}, {240, 160, 48}, {150, 16, 36}};
    double along = 2 * fmin(fmax(value, 0), 1);
    int from = along > 1, colour = 0;
    for (int i = 0; i < 3; i++)
        colour = 256 * colour +
                 (int)(stops[from][i] + (along - from) * (stops[from + 1][i] - stops[from][i]));
    return colour;
}

void weft_page_key(FILE *page, const char *label, double least, double most, const char *unit) {
    fprintf(page, "<p>%s: %.3g%s ", label, least, unit);
    for (int i = 0; i <= 8; i++)
        fprintf(page, "<i style=\"background:#%06x\"></i>", weft_page_colour(i / 8.0));
    fprintf(page, " %.3g%s</p>\n", most, unit);
}
