// Reads an edge list: a line for each cable, with two switches and perhaps a speed.

#include "fabric/draft.h"

typedef struct {
    int ends[2];
    double rate;
} edge;

typedef struct {
    weft_names vertices;
    weft_names pairs; // "a b" for each cable, by the vertices' numbers
    WEFT_ARRAY(edge) cables;
} edge_list;

// Closes the gap in a final `100 Gbit`.
static void join_speed(char *line) {
    char *gap = strrchr(line, ' '), speed[16];
    if (!gap || gap == line || !isdigit((unsigned char)gap[-1]) ||
        !isalpha((unsigned char)gap[1]) || strlen(gap + 1) < 3)
        return;
    snprintf(speed, sizeof speed, "1%s", gap);
    if (!weft_parse_bandwidth(speed, &(double){0}))
        memmove(gap, gap + 1, strlen(gap));
}

// Blanks separate if there are any, because grids name their vertices `x,y`.
static int split_line(char *line, char **words, int room) {
    const char *separators = strchr(line, ';') ? ";" : strpbrk(line, " \t") ? " \t" : ",|";
    int count = 0;
    for (char *word; count < room && (word = strsep(&line, separators));) {
        word += strspn(word, " \t\",");
        for (size_t length = strlen(word); length && strchr(" \t\",", word[length - 1]);)
            word[--length] = 0;
        if (*word && strcmp(word, "{}")) // networkx ends each line so
            words[count++] = word;
    }
    return count;
}

static int add_edge(edge_list *list, char **words, int count) {
    edge cable = {0};
    if (count < 2 || count > 3)
        return weft_fail(WEFT_ERR_INPUT,
                         "expected two switches, as in an edge list; nor is this file "
                         "topology.conf, topology.yaml or the output of ibnetdiscover");
    if (count == 3 && weft_parse_bandwidth(words[2], &cable.rate))
        return weft_fail(WEFT_ERR_INPUT, "in an edge list, a third word is the cable's speed: %s",
                         weft_error_text());
    for (int end = 0; end < 2; end++) {
        if (strchr(words[end], '=') || *words[end] == '-')
            return weft_fail(WEFT_ERR_INPUT, "'%.60s' cannot name a switch in an edge list",
                             words[end]);
        cable.ends[end] = weft_names_add(&list->vertices, words[end]);
    }
    if (cable.ends[0] == cable.ends[1])
        return weft_fail(WEFT_ERR_INPUT, "%.60s is joined to itself", words[0]);

    // Lists of arcs give each cable from both ends. The same line twice is a second cable.
    char pair[32];
    snprintf(pair, sizeof pair, "%d %d", cable.ends[1], cable.ends[0]);
    if (weft_names_find(&list->pairs, pair) >= 0)
        return WEFT_OK;
    snprintf(pair, sizeof pair, "%d %d", cable.ends[0], cable.ends[1]);
    weft_names_add(&list->pairs, pair);
    WEFT_PUSH(list->cables, cable);
    return weft_check_size(0, list->vertices.count, (double)list->cables.count);
}

// Whether the first line is two words that never recur, above a list of numbers.
static bool has_heading(const edge_list *list) {
    bool heading = list->cables.count > 1;
    for (int i = 0; heading && i < list->vertices.count; i++)
        heading = weft_scan_whole(list->vertices.items[i], &(long){0}) == (i > 1);
    for (size_t i = 1; heading && i < list->cables.count; i++)
        heading = list->cables.items[i].ends[0] > 1 && list->cables.items[i].ends[1] > 1;
    return heading;
}

// Numbered vertices go in numerical order, so that h5 is on switch 5; others as they first appear.
static int build(const edge_list *list, long hosts, weft_fabric *draft) {
    const weft_names *vertices = &list->vertices;
    bool heading = has_heading(list); // its words come last in the order
    int count = vertices->count - 2 * heading;
    WEFT_TRY(weft_check_size((double)hosts * count, count, 0));
    WEFT_SCOPED double *keys = WEFT_NEW(double, vertices->count);
    for (int i = 0; i < vertices->count; i++) {
        long number;
        keys[i] = weft_scan_whole(vertices->items[i], &number) ? (double)number : 1e19;
    }
    WEFT_SCOPED int *order = weft_order_by(keys, vertices->count);
    WEFT_SCOPED int *nodes = WEFT_NEW(int, vertices->count);
    for (int i = 0; i < count; i++)
        nodes[order[i]] = weft_draft_switch(draft, "%s", vertices->items[order[i]]);
    weft_draft_add_hosts(draft, count, hosts);
    for (size_t i = heading; i < list->cables.count; i++) {
        const edge *cable = &list->cables.items[i];
        weft_draft_join(draft, nodes[cable->ends[0]], nodes[cable->ends[1]], cable->rate);
    }
    return WEFT_OK;
}

static void free_list(edge_list *list) {
    weft_names_free(&list->vertices);
    weft_names_free(&list->pairs);
    free(list->cables.items);
}

int weft_read_edges(weft_text *text, long hosts_per_switch, weft_fabric *draft) {
    WEFT_FREED_BY(free_list) edge_list list = {0};
    draft->format = "edges";
    for (char *line, *words[4]; (line = weft_text_line(text));) {
        line[strcspn(line, "#%")] = 0;
        join_speed(line = weft_trim(line));
        int count = split_line(line, words, WEFT_COUNT(words));
        bool heading = count >= 2 && !list.cables.count &&
                       weft_word_among(words[0], "src|source|from") &&
                       weft_word_among(words[1], "dst|dest|destination|target|to");
        if (count && !heading)
            WEFT_TEXT_TRY(text, add_edge(&list, words, count));
    }
    if (!list.cables.count)
        return weft_fail(WEFT_ERR_INPUT, "%s describes no network", text->name);
    WEFT_TEXT_TRY(text, build(&list, hosts_per_switch, draft));
    return WEFT_OK;
}
