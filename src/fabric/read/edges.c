// Reads an edge list: a line for each cable, with two switches and perhaps a speed. A line such as
// `leaf0 hosts=n[1-16]` hangs hosts on a switch. Under a heading there may be other columns too,
// and what is above a heading is a title.

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"
#include "fabric/read/graph.h"
#include "fabric/text.h"

enum { FROM, TO, SPEED, CABLES, COLUMNS, MOST_CELLS = 64, LONGEST_TITLE = 20 };

// A column's heading holds one of these words.
static const char *const heading_words[COLUMNS] = {
    "src|source|from|local|left|parent",
    "dst|dest|destination|target|to|remote|peer|right|child",
    "speed|bandwidth|rate|capacity|gbps|gbit",
    "cables|count|links|width",
};

typedef struct {
    weft_graph graph;
    weft_fabric *draft;
    int columns[COLUMNS], width; // where each is, or -1; and how many there are: 0 with no heading
    char separator;              // of the heading; a blank stands for any run of them
    const char *unit;            // of a speed that is a bare number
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
        if (*word)
            words[count++] = word;
    }
    return count;
}

// Unlike split_line, this keeps empty cells.
static int split_row(char *line, char separator, char **cells) {
    if (separator == ' ')
        return split_line(weft_trim(line), cells, MOST_CELLS);
    int count = 0;
    while (line && count < MOST_CELLS)
        cells[count++] = weft_cut_cell(&line, separator);
    while (count && !*cells[count - 1])
        count--;
    return count;
}

static int add_cables(edge_list *list, char *const *ends, const char *speed, long cables) {
    weft_edge edge = {0};
    if (speed && weft_parse_bandwidth(speed, &edge.rate))
        return weft_fail(WEFT_ERR_INPUT, "in an edge list, a third word is the cable's speed: %s",
                         weft_error_text());
    for (int end = 0; end < 2; end++) {
        if (!*ends[end] || strchr(ends[end], '=') || *ends[end] == '-')
            return weft_fail(WEFT_ERR_INPUT, "'%.60s' cannot name a switch in an edge list",
                             ends[end]);
        edge.ends[end] = weft_graph_vertex(&list->graph, ends[end]);
    }
    if (edge.ends[0] == edge.ends[1])
        return weft_fail(WEFT_ERR_INPUT, "%.60s is joined to itself", ends[0]);
    WEFT_TRY(weft_check_size(0, 0, (double)cables));
    while (cables--)
        WEFT_TRY(weft_graph_add_arc(&list->graph, edge));
    return WEFT_OK;
}

// networkx ends each line with the edge's attributes, in braces.
static void drop_attributes(edge_list *list, char *line) {
    char *open = strchr(line, '{');
    if (!open || line[strlen(line) - 1] != '}')
        return;
    if (strcmp(open, "{}"))
        weft_assume(&list->draft->assumptions, "the attributes in braces are ignored");
    *open = 0;
    weft_trim(line);
}

static int read_plain_line(edge_list *list, char *line) {
    char *words[4];
    join_speed(line);
    int count = split_line(line, words, WEFT_COUNT(words));
    if (count == 1 || count > 3)
        return weft_fail(
            WEFT_ERR_INPUT,
            "expected two switches, as in an edge list; nor is this file Slurm's "
            "topology, a Graphviz graph, or the output of ibnetdiscover or iblinkinfo");
    return count ? add_cables(list, words, count == 3 ? words[2] : NULL, 1) : WEFT_OK;
}

static int read_row(edge_list *list, char *line) {
    char *cells[MOST_CELLS], *picked[COLUMNS];
    if (list->separator == ' ')
        join_speed(line);
    int count = split_row(line, list->separator, cells);
    if (!count)
        return WEFT_OK;
    if (count > list->width && list->width == 2) // a speed needs no heading
        return add_cables(list, cells, cells[2], 1);
    if (count > list->width)
        return weft_fail(WEFT_ERR_INPUT, "this row has %d cells, but the heading has %d", count,
                         list->width);
    for (int column = 0; column < COLUMNS; column++) {
        int place = list->columns[column];
        picked[column] = place >= 0 && place < count ? cells[place] : "";
    }
    if (weft_word_among(picked[FROM], heading_words[FROM]) &&
        weft_word_among(picked[TO], heading_words[TO])) // files joined end to end
        return WEFT_OK;
    double cables = 1; // pandas saves 2.0 in a column that has gaps
    const char *rest = *picked[CABLES] ? weft_scan_number(picked[CABLES], &cables) : "";
    if (!rest || *rest || cables < 0 || cables > INT32_MAX || cables != floor(cables))
        return weft_fail(WEFT_ERR_INPUT, "'%.40s' is not a number of cables", picked[CABLES]);
    bool is_bare = !picked[SPEED][strspn(picked[SPEED], "0123456789.")];
    WEFT_SCOPED char *speed = weft_format("%s%s", picked[SPEED], is_bare ? list->unit : "");
    return add_cables(list, picked, *picked[SPEED] ? speed : NULL, (long)cables);
}

static int read_hosts(edge_list *list, char *line, char *key) {
    char *hosts = key + strlen("hosts="), *words[2];
    *key = 0;
    if (split_line(line, words, WEFT_COUNT(words)) != 1)
        return weft_fail(WEFT_ERR_INPUT, "expected a switch and its hosts, as in l0 hosts=n[1-8]");
    hosts += *hosts == '"';
    hosts[strcspn(hosts, "\";")] = 0;
    if (!weft_scan_whole(hosts, &(long){0})) {
        WEFT_SCOPED weft_chars names = {0};
        WEFT_TRY(weft_hostlist_read(hosts, &names));
    }
    int number = weft_graph_vertex(&list->graph, words[0]);
    weft_vertex *vertex = &list->graph.vertices.items[number];
    if (vertex->hosts)
        return weft_fail(WEFT_ERR_INPUT, "%.60s has been given hosts already", words[0]);
    vertex->hosts = weft_copy_text(hosts);
    return WEFT_OK;
}

static int find_column(char *const *cells, int count, int column, int other) {
    for (int i = 0; i < count; i++) {
        bool of_ports = column <= TO && weft_has_word(cells[i], "port|lid|interface");
        bool numbered = column <= TO && strpbrk(cells[i], "0123456789");
        if (i != other && !of_ports && !numbered && weft_has_word(cells[i], heading_words[column]))
            return i;
    }
    return -1;
}

// Other columns are ignored, and the result says so.
static bool read_heading(edge_list *list, char *line) {
    char *cells[MOST_CELLS];
    const char *mark = strpbrk(line, ";\t|") ?: strchr(line, ',');
    list->separator = mark ? *mark : ' ';
    int count = split_row(line, list->separator, cells), *columns = list->columns;
    for (int column = 0; column < COLUMNS; column++)
        columns[column] = find_column(cells, count, column, column ? columns[column - 1] : -1);
    // Whatever the first two are called, a speed's or a count's heading is no cable's third word.
    bool third_is_heading = count == 3 && mark && (columns[SPEED] == 2 || columns[CABLES] == 2) &&
                            !isdigit((unsigned char)*cells[2]);
    bool lettered = count >= 2 && weft_has_word(cells[0], "switch|end|device") &&
                    weft_has_word(cells[0], "a") && weft_has_word(cells[1], "b") && mark;
    if ((third_is_heading || lettered) && (columns[FROM] < 0 || columns[TO] < 0)) {
        columns[FROM] = 0;
        columns[TO] = 1;
    }
    bool is_sentence = !mark && count > 2 + (columns[SPEED] >= 0) + (columns[CABLES] >= 0);
    if (columns[FROM] < 0 || columns[TO] < 0 || is_sentence)
        return false;
    list->width = count;
    bool in_gigabits = columns[SPEED] >= 0 && (weft_has_word(cells[columns[SPEED]], "gbps|gbit") ||
                                               strstr(cells[columns[SPEED]], "Gb/s"));
    list->unit = in_gigabits ? "Gbit" : "";
    for (int i = 0; i < count; i++) {
        bool used = false;
        for (int column = 0; column < COLUMNS; column++)
            used |= columns[column] == i;
        if (!used && *cells[i])
            weft_assume(&list->draft->assumptions, "the column '%.40s' is ignored", cells[i]);
    }
    return true;
}

static bool recurs(const char *word, const char *below) {
    for (const char *again = below; (again = strstr(again, word)); again++) {
        if (!weft_name_character(again[strlen(word)]) &&
            (again == below || !weft_name_character(again[-1])))
            return true;
    }
    return false;
}

// How many of a line's first two words are used below it, as switches' names would be.
static int count_names(const char *line, const char *below) {
    WEFT_SCOPED char *copy = weft_copy_text(line);
    char *words[2];
    if (split_line(weft_trim(copy), words, 2) < 2 || weft_word_among(words[0], "src|source|from"))
        return 0;
    return recurs(words[0], below) + recurs(words[1], below);
}

// Moves past the heading, if one of the first lines is one.
static void find_heading(edge_list *list, weft_text *text) {
    weft_text ahead = *text;
    for (int seen = 0; *ahead.rest && seen < LONGEST_TITLE;) {
        size_t length = strcspn(ahead.rest, "\r\n");
        WEFT_SCOPED char *line = weft_format("%.*s", (int)length, ahead.rest);
        ahead.rest += length + (strncmp(ahead.rest + length, "\r\n", 2) ? !!ahead.rest[length] : 2);
        ahead.line++;
        if (!line[strspn(line, " \t,;")] || strchr("#%", *line))
            continue;
        seen++;
        int names = count_names(line, ahead.rest);
        if (names == 2 || strcasestr(line, "hosts="))
            return;
        if (!names && read_heading(list, line)) {
            *text = ahead;
            return;
        }
    }
}

// A heading of unknown words, or a title of two, has been read as a cable that joins nothing else.
// It is taken for a heading above numbers, or if its words are like `node1` and `Switch_B`.
static void drop_false_cable(edge_list *list) {
    weft_graph *graph = &list->graph;
    if (list->width || graph->edges.count < 2 || graph->vertices.items[0].hosts ||
        graph->vertices.items[1].hosts || graph->edges.items[0].ends[1] != 1)
        return;
    for (size_t i = 1; i < graph->edges.count; i++) {
        if (graph->edges.items[i].ends[0] <= 1 || graph->edges.items[i].ends[1] <= 1)
            return;
    }
    static const char generic[] = "switch|node|vertex|end|endpoint|device|name|id|u|v|network";
    bool above_numbers = true, unlike_the_rest = true;
    for (int i = 0; i < graph->names.count; i++) {
        above_numbers &= weft_scan_whole(graph->names.items[i], &(long){0}) == (i > 1);
        unlike_the_rest &= weft_has_word(graph->names.items[i], generic) == (i <= 1);
    }
    if (!above_numbers && !unlike_the_rest)
        return;
    graph->vertices.items[0].kind = graph->vertices.items[1].kind = WEFT_VERTEX_LEFT_OUT;
    weft_assume(&list->draft->assumptions, "the line '%.40s %.40s' is taken for a heading",
                graph->names.items[0], graph->names.items[1]);
}

static int read_list(edge_list *list, weft_text *text, const weft_fabric_options *options) {
    find_heading(list, text);
    for (char *line, *start; (start = text->rest, line = weft_text_line(text));) {
        char *comment = line + strcspn(line, "#%");
        if (*comment == '%' || weft_is_comment(comment))
            *comment = 0;
        line = weft_trim(line);
        drop_attributes(list, line);
        char *hosts = strcasestr(line, "hosts=");
        if (hosts)
            WEFT_TEXT_TRY(text, read_hosts(list, line, hosts));
        else if (list->width)
            WEFT_TEXT_TRY(text, read_row(list, list->separator == '\t' ? start : line));
        else
            WEFT_TEXT_TRY(text, read_plain_line(list, line));
    }
    if (!list->graph.names.count)
        return weft_fail(WEFT_ERR_INPUT, "%s describes no network", text->name);
    drop_false_cable(list);
    if (weft_graph_finish(&list->graph, options, list->draft))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", text->name, weft_error_text());
    return WEFT_OK;
}

int weft_read_edges(weft_text *text, const weft_fabric_options *options, weft_fabric *draft) {
    edge_list list = {.draft = draft};
    draft->format = "edges";
    int failure = read_list(&list, text, options);
    weft_graph_free(&list.graph);
    return failure;
}
