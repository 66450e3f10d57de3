// The charts of `weft replay`.

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "cli/commands/planner/page.h"
#include "cli/commands/planner/replaying.h"
#include "plan/replay/replay.h"
#include "plan/replay/trace.h"

enum { LEFT = 76, TOP = 10, BELOW = 26, PLOT = WEFT_PAGE_WIDTH - LEFT - 34, BINS = 150 };
enum { LINE_HEIGHT = 170, GANTT_HEIGHT = 300, HOST_LETTERS = 9 };

// Past so many bars, a Gantt chart is a raster of cells.
enum { MOST_BARS = 3000, COLUMNS = 222, MOST_BANDS = 60, COLOURS = 9, SHADES = 4 };

static const char *const line_colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                           "#56b4e9", "#1c2430", "#7b52ab", "#8c6d31", "#999999",
                                           "#a6c836", "#e7298a", "#1b9e9e", "#6b6ecf"};

// The least of 1, 2, 5, 10, 20 and so on that is at least `value`.
static double round_up(double value) {
    double power = pow(10, floor(log10(value))), leading = value / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}

// Opens a chart with time along it, and three marks up its side.
static void begin_chart(FILE *page, const char *label, int height, double seconds,
                        const weft_label marks[3]) {
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "days"}};
    size_t unit = 0;
    while (unit + 1 < WEFT_COUNT(units) && seconds > 4 * units[unit + 1].seconds)
        unit++;
    double span = seconds / units[unit].seconds, step = round_up(span / 10);
    fprintf(page, "<svg role=\"img\" aria-label=\"%s\" viewBox=\"0 0 %d %d\">\n", label,
            WEFT_PAGE_WIDTH, TOP + height + BELOW);
    for (int i = 0; i * step <= span; i++) {
        double x = LEFT + PLOT * i * step / span;
        fprintf(page,
                "<path class=\"rule\" d=\"M%.1f %dv%d\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g %s</text>\n",
                x, TOP, height + 4, x, TOP + height + 19, i * step, units[unit].name);
    }
    for (int i = 0; i <= 2; i++) {
        int y = TOP + height - i * height / 2;
        fprintf(page, "<path class=\"rule\" d=\"M%d %dh%d\"/>", LEFT, y, PLOT);
        WEFT_SCOPED char *tag =
            weft_format("text x=\"%d\" y=\"%d\" text-anchor=\"end\"", LEFT - 6, y + 4);
        weft_page_text(page, tag, "%s", marks[i].text);
    }
}

// Adds a weight to each bin, for the share of it that lies between two positions.
static void spread(double *bins, int count, double from, double to, double weight) {
    for (int bin = (int)from; bin < count && bin < to; bin++)
        bins[bin] += (fmin(to, bin + 1) - fmax(from, bin)) * weight;
}

typedef struct {
    double bins[BINS];
} series;

// The percentage of the hosts in use, or the number of jobs that wait.
static series over_time(const weft_replay *replay, double seconds, bool waiting) {
    series line = {0};
    for (size_t i = 0; i < replay->trace->jobs.count; i++) {
        const weft_job *job = &replay->trace->jobs.items[i];
        weft_job_times times = replay->times[i];
        double scale = BINS / seconds;
        if (waiting)
            spread(line.bins, BINS, job->submit * scale, times.start * scale, 1);
        else
            spread(line.bins, BINS, times.start * scale, times.end * scale,
                   100 * weft_job_size(replay->trace, job) / (double)replay->hosts.count);
    }
    return line;
}

static void draw_lines(FILE *page, const weft_replay *replays, int count, double seconds,
                       bool waiting) {
    const char *heading = waiting ? "Jobs waiting" : "Utilisation over time";
    WEFT_SCOPED series *lines = WEFT_NEW(series, count);
    double top = waiting ? 2 : 100;
    fprintf(page, "<h3>%s</h3><p>", heading);
    for (int i = 0; i < count; i++) {
        lines[i] = over_time(&replays[i], seconds, waiting);
        for (int bin = 0; waiting && bin < BINS; bin++)
            top = fmax(top, lines[i].bins[bin]);
        fprintf(page, "<span><i style=\"background:%s\"></i> %s</span> ",
                line_colours[i % WEFT_COUNT(line_colours)], replays[i].policy->name);
    }
    fputs("</p>\n", page);
    top = round_up(top);
    weft_label marks[3];
    for (int i = 0; i < 3; i++)
        snprintf(marks[i].text, sizeof marks[i].text, "%.10g%s", top * i / 2, waiting ? "" : "%");
    begin_chart(page, heading, LINE_HEIGHT, seconds, marks);
    for (int i = 0; i < count; i++) {
        fprintf(page, "<path stroke=\"%s\" stroke-width=\"1.4\" d=\"",
                line_colours[i % WEFT_COUNT(line_colours)]);
        for (int bin = 0; bin < BINS; bin++)
            fprintf(page, "%c%.1f %.1f", bin ? 'L' : 'M', LEFT + PLOT * (bin + 0.5) / BINS,
                    TOP + LINE_HEIGHT * (1 - fmin(lines[i].bins[bin] / top, 1)));
        fprintf(page, "\"><title>%s</title></path>\n", replays[i].policy->name);
    }
    fputs("</svg>\n", page);
}

static void draw_bars(FILE *page, const weft_replay *replay, double seconds, double worst) {
    double row = (double)GANTT_HEIGHT / replay->fabric->hosts;
    fprintf(page, "<g stroke=\"#fff\" stroke-width=\"%.2f\">\n", fmin(row / 6, 0.5));
    for (size_t i = 0; i < replay->strips.count; i++) {
        weft_strip strip = replay->strips.items[i];
        const weft_job *job = &replay->trace->jobs.items[strip.job];
        weft_job_times times = replay->times[strip.job];
        double stretch = weft_replay_stretch(replay, strip.job);
        double width = PLOT * (times.end - times.start) / seconds;
        fprintf(page,
                "<rect x=\"%.1f\" y=\"%.2f\" width=\"%.2f\" height=\"%.3g\"%s fill=\"#%06x\">",
                LEFT + PLOT * times.start / seconds,
                TOP + GANTT_HEIGHT - row * (strip.first + strip.count), width, row * strip.count,
                width < 2 ? " stroke=\"none\"" : "", // it would hide the bar
                weft_page_colour((stretch - 1) / (worst - 1)));
        weft_page_text(page, "title", "job %s: %d hosts, waited %s, %.2f×", job->id, job->hosts,
                       weft_duration_label(times.start - job->submit).text, stretch);
        fputs("</rect>\n", page);
    }
    fputs("</g>", page);
}

// A band of hosts, by column: the share of it in use, and that times the stretch of its jobs.
typedef struct {
    double used[COLUMNS], stretched[COLUMNS];
} band;

static void fill_bands(const weft_replay *replay, double seconds, band *bands, int count) {
    double hosts = (double)replay->fabric->hosts / count, scale = COLUMNS / seconds;
    for (size_t i = 0; i < replay->strips.count; i++) {
        weft_strip strip = replay->strips.items[i];
        weft_job_times times = replay->times[strip.job];
        const weft_job *job = &replay->trace->jobs.items[strip.job];
        double held = weft_job_size(replay->trace, job) / job->hosts; // of each host
        double low = strip.first / hosts, high = (strip.first + strip.count) / hosts;
        for (int row = (int)low; row < count && row < high; row++) {
            double share = (fmin(high, row + 1) - fmax(low, row)) * held;
            spread(bands[row].used, COLUMNS, times.start * scale, times.end * scale, share);
            spread(bands[row].stretched, COLUMNS, times.start * scale, times.end * scale,
                   share * weft_replay_stretch(replay, strip.job));
        }
    }
}

// Numbers the few looks that a cell can have; an empty one has none.
static int look_of(const band *row, int column, double worst) {
    int shade = (int)lround(SHADES * fmin(row->used[column], 1));
    if (!shade)
        return -1;
    double excess = (row->stretched[column] / row->used[column] - 1) / (worst - 1);
    return (int)lround((COLOURS - 1) * fmin(fmax(excess, 0), 1)) * SHADES + shade - 1;
}

// Cells that look alike are one path, so the page's size does not grow with the log.
static void draw_raster(FILE *page, const weft_replay *replay, double seconds, double worst) {
    int count = WEFT_MIN(replay->fabric->hosts, MOST_BANDS);
    WEFT_SCOPED band *bands = WEFT_NEW(band, count);
    fill_bands(replay, seconds, bands, count);
    fprintf(page,
            "<g shape-rendering=\"crispEdges\" transform=\"translate(%d %d) scale(%g %g)\">\n",
            LEFT, TOP + GANTT_HEIGHT, (double)PLOT / COLUMNS, -(double)GANTT_HEIGHT / count);
    for (int look = 0; look < COLOURS * SHADES; look++) {
        int colour = look / SHADES, shade = look % SHADES + 1;
        fprintf(page, "<path stroke=\"#%06x\" opacity=\"%g\" d=\"",
                weft_page_colour(colour / (COLOURS - 1.0)), (double)shade / SHADES);
        for (int row = 0; row < count; row++) {
            for (int column = 0, run = 0; column <= COLUMNS; column++) {
                bool alike = column < COLUMNS && look_of(&bands[row], column, worst) == look;
                if (!alike && run)
                    fprintf(page, "M%d %d.5h%d", column - run, row, run);
                run = alike ? run + 1 : 0;
            }
        }
        fputs("\"/>\n", page);
    }
    fputs("</g>", page);
}

static void draw_gantt(FILE *page, const weft_replay *replay, double seconds, double worst,
                       bool raster) {
    const weft_fabric *fabric = replay->fabric;
    weft_page_key(page, "Run time over that in the log (the last colour is that or more)", 1, worst,
                  "×");
    if (raster)
        fprintf(
            page,
            "<p>Each cell is the mean over %s and %.0f hosts, paler if they are less used.</p>\n",
            weft_duration_label(seconds / COLUMNS).text, ceil((double)fabric->hosts / MOST_BANDS));
    weft_label marks[3];
    for (int i = 0; i < 3; i++) {
        const char *name =
            fabric->host_names.items[WEFT_MIN(fabric->hosts * i / 2, fabric->hosts - 1)];
        size_t cut = strlen(name) > HOST_LETTERS ? strlen(name) - HOST_LETTERS + 1 : 0;
        snprintf(marks[i].text, sizeof marks[i].text, "%s%s", cut ? "…" : "", name + cut);
    }
    begin_chart(page, "Gantt chart", GANTT_HEIGHT, seconds, marks);
    if (raster)
        draw_raster(page, replay, seconds, worst);
    else
        draw_bars(page, replay, seconds, worst);
    fputs("</svg>\n", page);
}

void weft_page_replays(FILE *page, const weft_replay *replays, int count) {
    double longest = 0, worst = 1.1, busiest = 0;
    bool raster = false;
    for (const weft_replay *replay = replays; replay < replays + count; replay++) {
        weft_measures measures = weft_replay_measures(replay);
        longest = fmax(longest, measures.makespan);
        raster |= replay->strips.count > MOST_BARS;
        worst = fmax(worst, measures.stretch * (1 + 3 * measures.variability));
        for (int link = 0; link < replay->fabric->links; link++)
            busiest = fmax(busiest, replay->link_seconds[link] / measures.makespan);
    }
    draw_lines(page, replays, count, longest, false);
    draw_lines(page, replays, count, longest, true);
    for (const weft_replay *replay = replays; replay < replays + count; replay++) {
        fprintf(page, "<h3>%s</h3><h4>Gantt chart: the jobs on each host</h4>\n",
                replay->policy->name);
        draw_gantt(page, replay, longest, worst, raster);
        fputs("<h4>Load between switches</h4>\n", page);
        weft_page_fabric(page, replay->fabric, replay->link_seconds,
                         weft_replay_measures(replay).makespan, busiest, false);
    }
}

static bool has_spread(const json_t *result) {
    return json_integer_value(json_object_get(result, "seeds")) > 1;
}

static void write_measure(FILE *page, const json_t *result, size_t first, size_t count,
                          const char *key) {
    const json_t *logged = json_object_get(result, "logged");
    fputs("</tr>\n<tr>", page);
    weft_page_name(page, "td", key);
    if (logged) {
        const json_t *own = json_object_get(logged, key);
        WEFT_SCOPED char *text = json_is_real(own) ? weft_page_value(key, own) : NULL;
        fprintf(page, "<td>%s</td>", text ?: "");
    }
    for (size_t i = first; i < first + count; i++) {
        const json_t *row = json_array_get(json_object_get(result, "policies"), i);
        json_auto_t *mean = json_real(weft_over_seeds(row, key, "mean")) ?: json_null();
        WEFT_SCOPED char *text = weft_page_value(key, mean);
        WEFT_SCOPED char *change = weft_describe_change(row, key, has_spread(result));
        fprintf(page, "<td>%s", text);
        if (i)
            fprintf(page, "<br><small>%s</small>", change);
        fputs("</td>", page);
    }
}

void weft_page_comparison(FILE *page, const json_t *result, size_t policies) {
    const json_t *rows = json_object_get(result, "policies");
    const json_t *baseline = json_array_get(rows, 0);
    fputs("<h2>Comparison</h2>", page);
    if (json_array_size(rows) > 1)
        weft_page_text(page, "p", "Changes are against %s on %s.",
                       json_string_value(json_object_get(baseline, "name")),
                       json_string_value(json_object_get(baseline, "fabric")));
    if (has_spread(result))
        weft_page_text(page, "p", "Figures are means over the seeds, and charts show the first. %s",
                       WEFT_SPREAD_KEY);
    for (size_t first = 0; first < json_array_size(rows); first += policies) {
        weft_page_text(page, "h3", "%s",
                       json_string_value(json_object_get(json_array_get(rows, first), "fabric")));
        fputs("<div class=\"table\"><table><tr><th></th>", page);
        if (json_object_get(result, "logged"))
            fputs("<th>as logged</th>", page);
        for (size_t i = first; i < first + policies; i++)
            weft_page_text(page, "th", "%s",
                           json_string_value(json_object_get(json_array_get(rows, i), "name")));
        const char *key;
        json_t *value;
        json_object_foreach ((json_t *)baseline, key, value) {
            if (json_is_real(value))
                write_measure(page, result, first, policies, key);
        }
        fputs("</tr></table></div>\n", page);
    }
}
