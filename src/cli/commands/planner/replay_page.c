// The charts of `weft replay`.

#include "cli/commands/planner/page.h"

enum { LEFT = 56, TOP = 10, BELOW = 26, PLOT = WEFT_PAGE_WIDTH - LEFT - 24, BINS = 150 };

static const char *const line_colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                           "#e69f00", "#56b4e9", "#1c2430", "#7b52ab",
                                           "#8c6d31", "#999999", "#a6c836"};

// Opens a chart with time along it, and `top` at the top of its other axis.
static void begin_chart(FILE *page, const char *label, int height, double seconds, int top,
                        const char *mark) {
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "d"}};
    size_t unit = 0;
    while (unit + 1 < WEFT_COUNT(units) && seconds > 3 * units[unit + 1].seconds)
        unit++;
    double span = seconds / units[unit].seconds, step = pow(10, floor(log10(span / 2)));
    step *= span / step > 10 ? 2 : 1;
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
        fprintf(page,
                "<path class=\"rule\" d=\"M%d %dh%d\"/>"
                "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%d%s</text>\n",
                LEFT, y, PLOT, LEFT - 6, y + 4, i * top / 2, mark);
    }
}

static void draw_use(FILE *page, const weft_replay *replay, double seconds, int height,
                     const char *colour) {
    double used[BINS] = {0};
    for (size_t i = 0; i < replay->trace->jobs.count; i++) {
        double from = replay->times[i].start / seconds * BINS;
        double to = replay->times[i].end / seconds * BINS;
        for (int bin = (int)from; bin < BINS && bin < to; bin++)
            used[bin] += (fmin(to, bin + 1) - fmax(from, bin)) * replay->trace->jobs.items[i].hosts;
    }
    fprintf(page, "<path stroke=\"%s\" stroke-width=\"1.6\" d=\"", colour);
    for (int bin = 0; bin < BINS; bin++)
        fprintf(page, "%c%.1f %.1f", bin ? 'L' : 'M', LEFT + PLOT * (bin + 0.5) / BINS,
                TOP + height * (1 - used[bin] / (double)replay->hosts.count));
    fprintf(page, "\"><title>%s</title></path>\n", replay->policy->name);
}

static void draw_gantt(FILE *page, const weft_replay *replay, double seconds, double worst) {
    const int height = 300;
    double row = (double)height / replay->fabric->hosts;
    weft_page_key(page, "Run time over that in the log (the last colour is that or more)", 1, worst,
                  "×");
    begin_chart(page, "Gantt chart", height, seconds, replay->fabric->hosts, "");
    fprintf(page, "<g stroke=\"#fff\" stroke-width=\"%.2f\">\n", fmin(row / 6, 0.5));
    for (size_t i = 0; i < replay->strips.count; i++) {
        weft_strip strip = replay->strips.items[i];
        const weft_job *job = &replay->trace->jobs.items[strip.job];
        weft_job_times times = replay->times[strip.job];
        if (times.start >= seconds)
            break;
        double stretch = weft_replay_stretch(replay, strip.job);
        double width = PLOT * (fmin(times.end, seconds) - times.start) / seconds;
        fprintf(page,
                "<rect x=\"%.1f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"%s fill=\"#%06x\">",
                LEFT + PLOT * times.start / seconds,
                TOP + height - row * (strip.first + strip.count), width, row * strip.count,
                width < 2 ? " stroke=\"none\"" : "", // it would hide the bar
                weft_page_colour((stretch - 1) / (worst - 1)));
        fprintf(page, "<title>job %s: %d hosts, waited %.0f s, %.2f×</title></rect>\n", job->id,
                job->hosts, times.start - job->submit, stretch);
    }
    fputs("</g></svg>\n", page);
}

void weft_page_replays(FILE *page, const weft_replay *replays, int count) {
    const int height = 200;
    double longest = 0, charted = INFINITY, worst = 1.1, busiest = 0;
    for (const weft_replay *replay = replays; replay < replays + count; replay++) {
        weft_measures measures = weft_replay_measures(replay);
        longest = fmax(longest, measures.makespan);
        charted = replay->strips_until > 0 ? fmin(charted, replay->strips_until) : charted;
        worst = fmax(worst, measures.stretch * (1 + 3 * measures.variability));
        for (int link = 0; link < replay->fabric->links; link++)
            busiest = fmax(busiest, replay->link_seconds[link] / measures.makespan);
    }
    fputs("<h3>Utilisation over time</h3><p>", page);
    for (int i = 0; i < count; i++)
        fprintf(page, "<i style=\"background:%s\"></i>&nbsp;%s&emsp;",
                line_colours[i % WEFT_COUNT(line_colours)], replays[i].policy->name);
    fputs("</p>\n", page);
    begin_chart(page, "Utilisation over time", height, longest, 100, "%");
    for (int i = 0; i < count; i++)
        draw_use(page, &replays[i], longest, height, line_colours[i % WEFT_COUNT(line_colours)]);
    fputs("</svg>\n", page);
    for (const weft_replay *replay = replays; replay < replays + count; replay++) {
        fprintf(page, "<h3>%s</h3><h4>Gantt chart: the jobs on each host</h4>\n",
                replay->policy->name);
        if (charted < longest || isfinite(replay->strips_until))
            fputs("<p>The chart has room for only the first jobs to start.</p>\n", page);
        draw_gantt(page, replay, fmin(charted, longest), worst);
        fputs("<h4>Load between switches</h4>\n", page);
        weft_page_fabric(page, replay->fabric, replay->link_seconds,
                         weft_replay_measures(replay).makespan, busiest, false);
    }
}
