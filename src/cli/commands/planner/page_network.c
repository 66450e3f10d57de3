// The picture of a network. However large it is, it has few enough boxes to name each: switches
// that are next to each other in the source share a box, and the cables between two boxes a line.
// A box or line has the colour of its busiest cable, so that no hot spot is averaged away.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "cli/commands/planner/page.h"
#include "fabric/fabric.h"
#include "flow/batch.h"

enum { MOST_IN_ROW = 16, GROUPS_IN_ROW = 12, MOST_HOSTS_IN_ROW = 32, MOST_ROWS = 6 };
enum { MOST_IN_RING = 18, MOST_COLUMNS = 8, MOST_GRID_ROWS = 8 };
enum { BOX_HEIGHT = 42, WIDEST_BOX = 84, ROW_STEP = 130, MARGIN = 26, LETTER_WIDTH = 7 };
enum { LOAD_RANGES = 10, MANY_LINES = 140 };

typedef struct {
    long cables;
    int busiest; // a link
    double share;
} bundle;

typedef struct {
    double x, y, width;
    int first, last, count; // its nodes
    bundle inside;
} box;

typedef struct {
    const weft_fabric *fabric;
    int *box_of; // by node, or -1
    WEFT_ARRAY(box) boxes;
    int height;
    bool with_hosts, tree, grid, grouped;
    double pen; // the width of an idle line, which is less where there are many
} picture;

static int add_box(picture *drawn, double x, double y, double room) {
    WEFT_PUSH(drawn->boxes, (box){.x = x, .y = y, .width = fmin(room - 4, WIDEST_BOX)});
    return (int)drawn->boxes.count - 1;
}

static void put_node(picture *drawn, int node, int number) {
    box *into = &drawn->boxes.items[number];
    into->first = into->count++ ? into->first : node;
    into->last = node;
    drawn->box_of[node] = number;
    drawn->grouped |= into->count > 1;
}

static int leaf_of(const weft_fabric *fabric, int adapter) {
    return fabric->adapters + weft_adapter_switch(fabric, adapter);
}

static void lay_out_row(picture *drawn, const int *nodes, int count, int most, double y) {
    int each = count <= most ? 1 : (count + GROUPS_IN_ROW - 1) / GROUPS_IN_ROW;
    int boxes = (count + each - 1) / each, latest = -1;
    for (int i = 0; i < count; i++) {
        double room = (double)WEFT_PAGE_WIDTH / boxes;
        int place = i / each;
        if (i % each == 0)
            latest = add_box(drawn, room * (place + 0.5), y, room);
        put_node(drawn, nodes[i], latest);
    }
}

// A few hosts have a box each. Otherwise those of a box of switches share one, which is below it.
static void lay_out_hosts(picture *drawn, double y) {
    const weft_fabric *fabric = drawn->fabric;
    WEFT_SCOPED double *leaves = WEFT_NEW(double, fabric->hosts);
    size_t longest = 0;
    for (int host = 0; host < fabric->hosts; host++) {
        leaves[host] = leaf_of(fabric, host);
        longest = WEFT_MAX(longest, strlen(fabric->host_names.items[host]));
    }
    WEFT_SCOPED int *order = weft_order_by(leaves, fabric->hosts);
    if (fabric->hosts <= MOST_HOSTS_IN_ROW &&
        (longest + 1) * LETTER_WIDTH * fabric->hosts <= WEFT_PAGE_WIDTH) {
        lay_out_row(drawn, order, fabric->hosts, MOST_HOSTS_IN_ROW, y);
        return;
    }
    for (int i = 0, above = -1, latest = -1; i < fabric->hosts; i++) {
        int leaf_box = drawn->box_of[leaf_of(fabric, order[i])];
        box leaf = drawn->boxes.items[leaf_box];
        if (leaf_box != above)
            latest = add_box(drawn, leaf.x, y, leaf.width + 4);
        above = leaf_box;
        put_node(drawn, order[i], latest);
    }
}

// A tree has a row for each level.
static void lay_out_levels(picture *drawn, int top) {
    bool with_hosts = drawn->with_hosts;
    const weft_fabric *fabric = drawn->fabric;
    WEFT_SCOPED int *rows = WEFT_NEW(int, fabric->nodes);
    top = WEFT_MIN(top, MOST_ROWS);
    drawn->tree = true;
    for (int node = 0; node < fabric->nodes; node++) {
        int level = fabric->level[node] < 0 ? top : WEFT_MIN(fabric->level[node], top);
        rows[node] = weft_is_switch(fabric, node) ? top - WEFT_MAX(level, 1) : -1;
    }
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets members = weft_buckets_make(rows, fabric->nodes, top);
    for (int row = 0; row < top; row++)
        lay_out_row(drawn, members.items + members.first[row],
                    members.first[row + 1] - members.first[row], MOST_IN_ROW,
                    MARGIN + ROW_STEP * row);
    drawn->height = 2 * MARGIN + ROW_STEP * (top - 1) + (with_hosts ? ROW_STEP * 2 / 3 : 0);
    if (with_hosts)
        lay_out_hosts(drawn, drawn->height - MARGIN);
}

// A grid is seen along its further dimensions, and cut into blocks.
static void lay_out_grid(picture *drawn) {
    const weft_fabric *fabric = drawn->fabric;
    const int *sides = fabric->shape.sizes, step = 76;
    int columns = WEFT_MIN(sides[0], MOST_COLUMNS), rows = WEFT_MIN(sides[1], MOST_GRID_ROWS);
    double room = (double)WEFT_PAGE_WIDTH / columns;
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < columns; column++)
            add_box(drawn, room * (column + 0.5), step * (row + 0.5), room);
    }
    for (int i = 0; i < fabric->switches; i++) {
        long column = (long)(i % sides[0]) * columns / sides[0];
        long row = (long)(i / sides[0] % sides[1]) * rows / sides[1];
        put_node(drawn, fabric->adapters + i, (int)(row * columns + column));
    }
    drawn->height = step * rows;
    drawn->grid = true;
}

static void lay_out_ring(picture *drawn) {
    const weft_fabric *fabric = drawn->fabric;
    int each = (fabric->switches + MOST_IN_RING - 1) / MOST_IN_RING;
    int boxes = (fabric->switches + each - 1) / each, latest = -1;
    drawn->height = WEFT_MIN(120 + 40 * boxes, 600);
    double across = WEFT_PAGE_WIDTH / 2.0, down = drawn->height / 2.0;
    for (int i = 0; i < fabric->switches; i++) {
        int place = i / each;
        double angle = 2 * M_PI * place / boxes;
        if (i % each == 0)
            latest = add_box(drawn, across + (down * 1.4 - MARGIN) * sin(angle),
                             down - (down - MARGIN) * cos(angle), WIDEST_BOX + 4);
        put_node(drawn, fabric->adapters + i, latest);
    }
}

// An adapter that has no box of its own is in its host's, or else in its switch's.
static void lay_out(picture *drawn) {
    const weft_fabric *fabric = drawn->fabric;
    int top = 0;
    for (int node = 0; node < fabric->nodes; node++) {
        top = WEFT_MAX(top, fabric->level[node]);
        drawn->box_of[node] = -1;
    }
    bool is_grid = fabric->shape.dimensions >= 2 && fabric->shape.sizes[0] > 2;
    if (top > 1 || fabric->switches == 1)
        lay_out_levels(drawn, top);
    else if (is_grid)
        lay_out_grid(drawn);
    else
        lay_out_ring(drawn);
    for (int adapter = 0; adapter < fabric->adapters; adapter++) {
        int host = fabric->owner[adapter];
        bool host_has_box = host >= 0 && drawn->box_of[host] >= 0 &&
                            drawn->boxes.items[drawn->box_of[host]].first < fabric->hosts;
        drawn->box_of[adapter] = drawn->box_of[host_has_box ? host : leaf_of(fabric, adapter)];
    }
}

static const char *name_of(const weft_fabric *fabric, int node) {
    return node < fabric->hosts ? fabric->host_names.items[node] : fabric->names[node];
}

// Such as "leaf0 to spine1: 40.0%". The caller frees it.
static char *describe_bundle(const weft_fabric *fabric, const bundle *cables) {
    WEFT_SCOPED char *count = weft_format("%ld cables; the busiest is ", cables->cables);
    return weft_format("%s%s to %s: %.1f%%", cables->cables > 1 ? count : "",
                       fabric->names[weft_link_from(fabric, cables->busiest)],
                       fabric->names[fabric->to[cables->busiest]], 100 * cables->share);
}

static int height_of(const box *place) {
    return place->count > 1 ? BOX_HEIGHT : BOX_HEIGHT / 2;
}

// A line that would pass behind other boxes of its row or column bends round them.
static void draw_bundle(FILE *page, const picture *drawn, const box *a, const box *b,
                        const bundle *cables, double most) {
    double across = fabs(a->x - b->x), down = fabs(a->y - b->y), bend_x = 0, bend_y = 0;
    if (drawn->grid) {
        bend_x = across < 1 && down > 100 ? 120 : 0;
        bend_y = down < 1 && across > 1.5 * WEFT_PAGE_WIDTH / MOST_COLUMNS && b - a > 1 ? 70 : 0;
    }
    double from = a->y, to = b->y;
    if (drawn->tree && down > 1) { // from the foot of the upper box, which comes first
        from += height_of(a) / 2.0;
        to -= height_of(b) / 2.0;
    } else if (drawn->tree) {
        bend_y = BOX_HEIGHT;
    }
    fprintf(page,
            "<path d=\"M%.1f %.1fQ%.1f %.1f %.1f %.1f\" stroke-width=\"%.1f\" stroke=\"#%06x\">",
            a->x, from, (a->x + b->x) / 2 + bend_x, (from + to) / 2 - bend_y, b->x, to,
            drawn->pen * (1 + 2 * fmin(cables->share / most, 1)),
            cables->share > 0 ? weft_page_colour(cables->share / most) : 0xe3e7ec);
    WEFT_SCOPED char *title = describe_bundle(drawn->fabric, cables);
    weft_page_text(page, "title", "%s", title);
    fputs("</path>\n", page);
}

// Names that are alike differ at their ends, so a long one loses its start.
static void draw_name(FILE *page, const box *place, double below, bool light, const char *name) {
    size_t room = (size_t)(place->width / LETTER_WIDTH + 0.5), length = strlen(name);
    WEFT_SCOPED char *tag = weft_format("text class=\"name%s\" x=\"%.1f\" y=\"%.1f\"",
                                        light ? " light" : "", place->x, place->y + below);
    if (length > room)
        weft_page_text(page, tag, "…%s", name + length - room + 1);
    else
        weft_page_text(page, tag, "%s", name);
}

static void draw_box(FILE *page, const weft_fabric *fabric, const box *place, double most) {
    bool several = place->count > 1, loaded = place->inside.share > 0;
    int height = height_of(place);
    const char *first = name_of(fabric, place->first), *last = name_of(fabric, place->last);
    WEFT_SCOPED char *count = weft_format(
        "%d %s", place->count, weft_is_switch(fabric, place->first) ? "switches" : "hosts");
    WEFT_SCOPED char *names =
        several ? weft_format("%s, %s to %s", count, first, last) : weft_copy_text(first);
    WEFT_SCOPED char *inside = loaded ? describe_bundle(fabric, &place->inside) : NULL;
    fputs("<g>", page);
    weft_page_text(page, "title", "%s%s%s", names, loaded ? ". Within: " : "",
                   loaded ? inside : "");
    fprintf(page,
            "<rect class=\"box\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%d\" rx=\"4\" "
            "fill=\"#%06x\"/>",
            place->x - place->width / 2, place->y - height / 2.0, place->width, height,
            loaded ? weft_page_colour(place->inside.share / most) : 0xffffff);
    bool light = place->inside.share > 0.7 * most;
    draw_name(page, place, several ? -8 : 4, light, first);
    if (several) {
        draw_name(page, place, 4, light, last);
        WEFT_SCOPED char *brief = weft_format("%d in all", place->count);
        draw_name(page, place, 16, light, brief);
    }
    fputs("</g>\n", page);
}

// `bundles` is a square, by the two boxes. The busiest lines lie on top.
static void draw_picture(FILE *page, const picture *drawn, const bundle *bundles, double most) {
    int boxes = (int)drawn->boxes.count;
    WEFT_SCOPED double *shares = WEFT_NEW(double, (size_t)boxes *boxes);
    for (int i = 0; i < boxes * boxes; i++)
        shares[i] = bundles[i].share;
    WEFT_SCOPED int *order = weft_order_by(shares, boxes * boxes);
    if (drawn->grouped)
        fputs("<p>A box names its first and last member. Boxes and lines have the colour of their "
              "busiest cable: point at one for its name.</p>\n",
              page);
    if (!drawn->tree && drawn->with_hosts)
        fputs(
            "<p>A box has the colour of the busiest cable within it, or to one of its hosts.</p>\n",
            page);
    fprintf(page, "<svg role=\"img\" aria-label=\"The network by load\" viewBox=\"0 0 %d %d\">\n",
            WEFT_PAGE_WIDTH, drawn->height);
    for (int i = 0; i < boxes * boxes; i++) {
        if (bundles[order[i]].cables)
            draw_bundle(page, drawn, &drawn->boxes.items[order[i] / boxes],
                        &drawn->boxes.items[order[i] % boxes], &bundles[order[i]], most);
    }
    for (int i = 0; i < boxes; i++)
        draw_box(page, drawn->fabric, &drawn->boxes.items[i], most);
    fputs("</svg>\n", page);
}

// What the colours of groups cannot show: how many cables are that busy.
static void write_spread(FILE *page, const long *in_range, double most) {
    fputs("<div class=\"table\"><table><tr><th>Busy for up to</th>", page);
    for (int range = 0; range <= LOAD_RANGES; range++)
        fprintf(page, "<th>%.3g%%</th>", 100 * most * range / LOAD_RANGES);
    fputs("</tr><tr><td>Cables</td>", page);
    for (int range = 0; range <= LOAD_RANGES; range++) {
        json_auto_t *count = json_integer(in_range[range]);
        WEFT_SCOPED char *text = weft_page_value("cables", count);
        weft_page_text(page, "td", "%s", text);
    }
    fputs("</tr></table></div>\n", page);
}

void weft_page_fabric(FILE *page, const weft_fabric *fabric, const double *busy, double seconds,
                      double most, bool with_hosts) {
    WEFT_SCOPED int *box_of = WEFT_NEW(int, fabric->nodes);
    picture drawn = {.fabric = fabric, .box_of = box_of, .with_hosts = with_hosts};
    lay_out(&drawn);
    size_t boxes = drawn.boxes.count;
    WEFT_SCOPED bundle *bundles = WEFT_NEW(bundle, boxes * boxes);
    long in_range[LOAD_RANGES + 1] = {0};
    int busy_lines = 0;
    most = fmax(most, 0.001);
    for (int cable = 0; cable < fabric->links; cable += 2) {
        if (!with_hosts && !weft_joins_switches(fabric, cable))
            continue;
        int link = cable + (busy[cable + 1] > busy[cable]), count = weft_link_cables(fabric, link);
        int one = box_of[fabric->to[link]], other = box_of[fabric->to[link ^ 1]];
        bundle *into = one == other ? &drawn.boxes.items[one].inside
                                    : &bundles[WEFT_MIN(one, other) * boxes + WEFT_MAX(one, other)];
        double share = seconds > 0 ? busy[link] / seconds : 0;
        busy_lines += one != other && share > 0 && into->share == 0;
        if (!into->cables || share > into->share)
            *into = (bundle){into->cables, link, share};
        into->cables += count;
        in_range[(int)ceil(LOAD_RANGES * fmin(share / most, 1) - 1e-6)] += count;
    }
    drawn.pen = busy_lines > MANY_LINES ? 0.4 : 0.9;
    weft_page_key(page, "Share of the time for which a cable is busy", 0, 100 * most, "%");
    draw_picture(page, &drawn, bundles, most);
    if (drawn.grouped)
        write_spread(page, in_range, most);
    free(drawn.boxes.items);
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

json_t *weft_link_ends(const weft_fabric *fabric, int link) {
    if (link < 0)
        return json_null();
    return json_sprintf("%s,%s", fabric->names[weft_link_from(fabric, link)],
                        fabric->names[fabric->to[link]]);
}
