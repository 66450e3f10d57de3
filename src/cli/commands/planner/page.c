#include "cli/commands/planner/page.h"

enum { MOST_CABLES = 4000, MOST_DOTS = 2048, MARGIN = 24 };

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1000px;"
    "margin:2em auto;padding:0 1em}"
    "h1{margin-bottom:0}h2{margin-top:1.8em;border-bottom:1px solid #ccd2da}h4{margin:1em 0 0}"
    "h2,code,dd{overflow-wrap:anywhere}p{color:#505a68;margin:.4em 0}"
    "dl{display:flex;flex-wrap:wrap;gap:.6em 2.2em}dt{color:#505a68;font-size:13px}dd{margin:0}"
    ".table{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{padding:.2em .5em;text-align:right;border-bottom:1px solid #e3e7ec}"
    "td{white-space:nowrap}th{vertical-align:bottom;font-size:13px}"
    "td:first-child,th:first-child{text-align:left;padding-left:0}"
    "svg{width:100%;display:block}text{font-size:13px;fill:#505a68}path{fill:none}"
    "circle{fill:#1c2430}.rule{stroke:#d5dae1}"
    "i{display:inline-block;width:1.4em;height:.8em}";

void weft_page_text(FILE *page, const char *tag, const char *format, ...) {
    WEFT_SCOPED char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        weft_panic("out of memory");
    va_end(arguments);
    fprintf(page, "<%s>", tag);
    for (const char *at = text; *at; at++)
        fprintf(page, strchr("<>&\"'", *at) ? "&#%d;" : "%c", *at);
    fprintf(page, "</%s>", tag);
}

static void write_value(FILE *page, const char *tag, const json_t *value) {
    WEFT_SCOPED char *text = weft_describe(value);
    weft_page_text(page, tag, "%s", text);
}

FILE *weft_page_begin(const weft_arguments *arguments, const json_t *result) {
    FILE *page = weft_option_output(arguments, "html");
    if (!page)
        return NULL;
    const char *name = arguments->command->name, *key;
    fprintf(page,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">"
            "<title>weft %s</title><style>%s</style></head><body>\n<h1>weft %s</h1><p>",
            name, style, name);
    for (int i = 0; i < arguments->count; i++)
        weft_page_text(page, "code", "%s ", arguments->operands[i]);
    fputs("</p>\n<dl>", page);
    json_t *value;
    json_object_foreach ((json_t *)result, key, value) {
        if (json_is_array(value))
            continue;
        fprintf(page, "<div><dt>%s</dt>", key);
        write_value(page, "dd", value);
        fputs("</div>", page);
    }
    fputs("</dl>\n", page);
    return page;
}

void weft_page_table(FILE *page, const char *tag, const char *heading, const json_t *rows) {
    const char *key;
    json_t *row, *value;
    size_t index;
    if (!json_array_size(rows))
        return;
    weft_page_text(page, tag, "%s", heading);
    fputs("<div class=\"table\"><table><tr>", page);
    json_object_foreach (json_array_get(rows, 0), key, value)
        weft_page_text(page, "th", "%s", key);
    json_array_foreach (rows, index, row) {
        fputs("</tr>\n<tr>", page);
        json_object_foreach (row, key, value)
            write_value(page, "td", value);
    }
    fputs("</tr></table></div>\n", page);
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

typedef struct {
    double x, y;
} point;

// A node's row in a tree, or -1 for an adapter inside a switch, which is drawn where that is.
static int row_of(const weft_fabric *fabric, int node, int top) {
    int level = fabric->level[node];
    if (!weft_is_switch(fabric, node))
        return level ? -1 : 0;
    return level < 0 ? top : level;
}

// A tree has a row for each level, with the hosts under their switches. Returns the height.
static int lay_out_levels(const weft_fabric *fabric, int top, int bottom, point *at) {
    int height = WEFT_MIN(130 * (top - bottom), 600) + 2 * MARGIN;
    WEFT_SCOPED int *rows = WEFT_NEW(int, fabric->nodes);
    WEFT_SCOPED double *keys = WEFT_NEW(double, fabric->nodes);
    for (int node = 0; node < fabric->nodes; node++)
        keys[node] = weft_is_switch(fabric, node) ? node : weft_adapter_switch(fabric, node);
    WEFT_SCOPED int *order = weft_order_by(keys, fabric->nodes);
    for (int i = 0; i < fabric->nodes; i++)
        rows[i] = row_of(fabric, order[i], top);
    weft_buckets members = weft_buckets_make(rows, fabric->nodes, top + 1);
    for (int row = 0; row <= top; row++) {
        int first = members.first[row], width = members.first[row + 1] - first;
        for (int i = 0; i < width; i++)
            at[order[members.items[first + i]]] =
                (point){WEFT_PAGE_WIDTH * (i + 0.5) / width,
                        MARGIN + (height - 2.0 * MARGIN) * (top - row) / (top - bottom)};
    }
    for (int node = 0; node < fabric->adapters; node++) {
        if (row_of(fabric, node, top) < 0)
            at[node] = at[fabric->adapters + weft_adapter_switch(fabric, node)];
    }
    weft_buckets_free(&members);
    return height;
}

// A grid of two dimensions keeps its form, and any other direct network is a ring.
static int lay_out_direct(const weft_fabric *fabric, point *at) {
    const int height = 560, *sides = fabric->shape.sizes;
    bool grid = fabric->shape.dimensions == 2;
    double middle = height / 2.0, radius = middle - MARGIN;
    for (int node = 0; node < fabric->nodes; node++) {
        bool host = !weft_is_switch(fabric, node);
        int i = host ? weft_adapter_switch(fabric, node) : node - fabric->adapters;
        if (grid) {
            int column = i % sides[0], row = i / sides[0];
            double offset = host ? 0.75 : 0.5;
            at[node] = (point){WEFT_PAGE_WIDTH * (column + offset) / sides[0],
                               height * (row + offset) / sides[1]};
        } else {
            double angle = 2 * M_PI * i / fabric->switches, reach = radius + (host ? 16 : 0);
            at[node] =
                (point){WEFT_PAGE_WIDTH / 2.0 + reach * sin(angle), middle - reach * cos(angle)};
        }
    }
    return height;
}

// In a grid a cable bends a little, so that one which wraps round does not hide its row.
static void draw_cable(FILE *page, const weft_fabric *fabric, const point *at, int link,
                       double share, double most) {
    int from = weft_link_from(fabric, link), to = fabric->to[link];
    point a = at[from], b = at[to];
    double bend = fabric->shape.dimensions == 2 ? 0.04 : 0;
    fprintf(page,
            "<path d=\"M%.1f %.1fQ%.1f %.1f %.1f %.1f\" stroke-width=\"%.1f\" stroke=\"#%06x\">",
            a.x, a.y, (a.x + b.x) / 2 + bend * fabs(a.y - b.y),
            (a.y + b.y) / 2 - bend * fabs(a.x - b.x), b.x, b.y, 0.8 + 1.6 * share / most,
            weft_page_colour(share / most));
    weft_page_text(page, "title", "%s to %s: %.1f%%", fabric->names[from], fabric->names[to],
                   100 * share);
    fputs("</path>\n", page);
}

static void draw_nodes(FILE *page, const weft_fabric *fabric, const point *at, int first, int end) {
    for (int node = first; end - first <= MOST_DOTS && node < end; node++) {
        double radius = fmin(weft_is_switch(fabric, node) ? 5 : 2.5, 1 + 250.0 / (end - first));
        fprintf(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\">", at[node].x, at[node].y,
                radius);
        weft_page_text(page, "title", "%s", fabric->names[node]);
        fputs("</circle>\n", page);
    }
}

void weft_page_fabric(FILE *page, const weft_fabric *fabric, const double *busy, double seconds,
                      double most, bool with_hosts) {
    int top = 0, cables = fabric->links / 2, count = 0;
    for (int node = fabric->adapters; node < fabric->nodes; node++)
        top = WEFT_MAX(top, fabric->level[node]);
    WEFT_SCOPED point *at = WEFT_NEW(point, fabric->nodes);
    int height =
        top > 1 ? lay_out_levels(fabric, top, !with_hosts, at) : lay_out_direct(fabric, at);
    WEFT_SCOPED double *shares = WEFT_NEW(double, cables);
    for (int i = 0; i < cables; i++) {
        bool shown = with_hosts || weft_joins_switches(fabric, 2 * i);
        shares[i] = !shown ? -1 : seconds > 0 ? fmax(busy[2 * i], busy[2 * i + 1]) / seconds : 0;
        count += shown;
    }
    WEFT_SCOPED int *order = weft_order_by(shares, cables);
    most = fmax(most, 0.001);
    weft_page_key(page, "Share of the time for which a cable is busy", 0, 100 * most, "%");
    if (count > MOST_CABLES)
        fprintf(page, "<p>These are the busiest %d of %d cables.</p>\n", MOST_CABLES, count);
    fprintf(page, "<svg role=\"img\" aria-label=\"The network by load\" viewBox=\"0 0 %d %d\">\n",
            WEFT_PAGE_WIDTH, height);
    for (int i = cables - WEFT_MIN(count, MOST_CABLES); i < cables; i++) {
        int link = 2 * order[i];
        draw_cable(page, fabric, at, link + (busy[link + 1] > busy[link]), shares[order[i]], most);
    }
    draw_nodes(page, fabric, at, 0, with_hosts ? fabric->adapters : 0);
    draw_nodes(page, fabric, at, fabric->adapters, fabric->nodes);
    fputs("</svg>\n", page);
}

void weft_page_load(FILE *page, const char *heading, const weft_fabric *fabric,
                    const weft_batch *batch, double seconds) {
    WEFT_SCOPED double *loads = weft_batch_loads(batch);
    WEFT_SCOPED double *busy = WEFT_NEW(double, fabric->links);
    for (int link = 0; link < batch->links; link++)
        busy[batch->fabric_links[link]] = loads[link];
    weft_page_text(page, "h2", "%s", heading);
    weft_page_fabric(page, fabric, busy, seconds, 1, true);
}
