// Replays one log on several networks, and sets what each gives beside what it takes to build.

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/word.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/page.h"
#include "cli/commands/planner/replaying.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

enum { SWITCH, PORT, CABLE, HOST_CABLE, ADAPTER, PART_KINDS };

static const char *const part_names[] = {"switch", "port", "cable", "host-cable", "adapter"};

static double prices[PART_KINDS];

// Reads switch=9000,cable=120. A host's cable costs as any other, unless it has a price of its own.
static int read_prices(const char *text) {
    WEFT_SCOPED char *list = weft_copy_text(text);
    bool given[PART_KINDS] = {0};
    for (char *rest = list; rest;) {
        char *price = strsep(&rest, ","), *name = weft_trim(strsep(&price, "="));
        if (!price)
            return weft_fail(WEFT_ERR_INPUT,
                             "--prices: '%.40s' is not like switch=9000; write prices with no "
                             "commas in them",
                             name);
        int part = weft_word_find(name, "part", part_names, PART_KINDS);
        if (part < 0 || weft_parse_number(weft_trim(price), &prices[part]))
            return weft_fail(WEFT_ERR_INPUT, "--prices: %s", weft_error_text());
        if (given[part])
            return weft_fail(WEFT_ERR_INPUT, "--prices: %s is given twice", part_names[part]);
        given[part] = true;
    }
    prices[HOST_CABLE] = prices[given[HOST_CABLE] ? HOST_CABLE : CABLE];
    return WEFT_OK;
}

static double price_of(weft_inventory parts) {
    long counts[] = {[SWITCH] = parts.switches,
                     [PORT] = parts.ports,
                     [CABLE] = parts.switch_cables,
                     [HOST_CABLE] = parts.host_cables,
                     [ADAPTER] = parts.adapters};
    double sum = 0;
    for (int part = 0; part < PART_KINDS; part++)
        sum += prices[part] * (double)counts[part];
    return sum;
}

static double number_of(const json_t *row, const char *key) {
    return json_number_value(json_object_get(row, key));
}

static double mean_of(const json_t *run, const char *measure) {
    return weft_over_seeds(run, measure, "mean");
}

// A network is judged by the policy that serves it best.
static const json_t *best_run(const json_t *runs, size_t first, size_t count) {
    const json_t *best = json_array_get(runs, first);
    for (size_t i = first + 1; i < first + count; i++) {
        if (mean_of(json_array_get(runs, i), "mean_turnaround") < mean_of(best, "mean_turnaround"))
            best = json_array_get(runs, i);
    }
    return best;
}

static int describe_network(const weft_arguments *arguments, int number, const json_t *run,
                            json_t *row) {
    static const char *const measures[] = {"mean_turnaround", "mean_wait", "stretch",
                                           "useful_utilization"};
    weft_fabric *fabric;
    WEFT_TRY(weft_open_any_fabric(arguments, arguments->operands[number], &fabric));
    weft_inventory parts = weft_fabric_inventory(fabric);
    json_object_set(row, "fabric", json_object_get(run, "fabric"));
    weft_put_whole(row, "hosts", fabric->hosts);
    weft_put_whole(row, "switches", parts.switches);
    weft_put_whole(row, "ports", parts.ports);
    weft_put_whole(row, "most_ports", parts.most_ports);
    weft_put_whole(row, "cables", parts.cables);
    weft_put_real(row, "price", weft_option_given(arguments, "prices") ? price_of(parts) : NAN);
    json_object_set(row, "policy", json_object_get(run, "name"));
    for (size_t i = 0; i < WEFT_COUNT(measures); i++)
        weft_put_real(row, measures[i], mean_of(run, measures[i]));
    weft_fabric_free(fabric);
    return WEFT_OK;
}

// A replay gives the spread of each change against its first run, which need not be the baseline.
static void put_spread(json_t *row, const json_t *run, bool known) {
    static const char *const keys[] = {"least_change", "greatest_change"};
    for (size_t i = 0; i < WEFT_COUNT(keys); i++)
        weft_put_real(row, keys[i], known ? weft_over_seeds(run, "mean_turnaround", keys[i]) : NAN);
}

static bool beats(const json_t *one, const json_t *other, bool priced) {
    static const char *const by_price[] = {"mean_turnaround", "price", NULL};
    static const char *const by_parts[] = {"mean_turnaround", "switches", "ports", "cables", NULL};
    bool better = false;
    for (const char *const *key = priced ? by_price : by_parts; *key; key++) {
        if (number_of(one, *key) > number_of(other, *key))
            return false;
        better |= number_of(one, *key) < number_of(other, *key);
    }
    return better;
}

static json_t *least(const json_t *networks, const char *key, const char *second_key) {
    json_t *best = json_array_get(networks, 0), *row;
    size_t index;
    json_array_foreach (networks, index, row) {
        double difference = number_of(row, key) - number_of(best, key);
        if (difference < 0 ||
            (difference == 0 && number_of(row, second_key) < number_of(best, second_key)))
            best = row;
    }
    return json_object_get(best, "fabric");
}

static void judge(json_t *networks, bool priced, json_t *result) {
    const json_t *baseline = json_array_get(networks, 0);
    json_t *row, *other;
    size_t index, other_index;
    json_array_foreach (networks, index, row) {
        weft_put_real(row, "turnaround_change",
                      number_of(row, "mean_turnaround") / number_of(baseline, "mean_turnaround") -
                          1);
        weft_put_real(row, "price_change",
                      number_of(row, "price") / number_of(baseline, "price") - 1);
        json_object_set_new(row, "beaten_by", json_null());
        json_array_foreach (networks, other_index, other) {
            if (beats(other, row, priced))
                json_object_set(row, "beaten_by", json_object_get(other, "fabric"));
        }
    }
    json_object_set(result, "quickest",
                    least(networks, "mean_turnaround", priced ? "price" : "ports"));
    if (priced)
        json_object_set(result, "cheapest", least(networks, "price", "mean_turnaround"));
}

// The rows with only some of their keys, in that order, and their values as people read them.
static json_t *columns_of(const json_t *result, const char *keys) {
    json_t *rows = json_array(), *row;
    size_t index;
    json_array_foreach (json_object_get(result, "networks"), index, row) {
        json_t *narrow = json_object();
        WEFT_SCOPED char *list = weft_copy_text(keys);
        for (char *rest = list; rest;) {
            const char *key = strsep(&rest, "|");
            bool unpriced = weft_begins_with(key, "price") && !json_object_get(result, "cheapest");
            WEFT_SCOPED char *text = weft_page_value(key, json_object_get(row, key));
            if (!unpriced)
                weft_put_text(narrow, key, text);
        }
        json_array_append_new(rows, narrow);
    }
    return rows;
}

static const char *const tables[][2] = {
    {"What each gives", "fabric|policy|mean_turnaround|mean_wait|stretch|useful_utilization|"
                        "turnaround_change|least_change|greatest_change"},
    {"What each takes",
     "fabric|hosts|switches|ports|most_ports|cables|price|price_change|beaten_by"},
};

static void write_page(FILE *page, const json_t *result) {
    const json_t *networks = json_object_get(result, "networks");
    bool priced = json_object_get(result, "cheapest");
    fputs("<p>Changes are against the first network; the least and greatest are those of "
          "turnaround over the seeds.</p>",
          page);
    weft_page_bars(page, "Mean turnaround", networks, "fabric", "mean_turnaround");
    weft_page_bars(page, priced ? "Price" : "Switch ports", networks, "fabric",
                   priced ? "price" : "ports");
    for (size_t i = 0; i < WEFT_COUNT(tables); i++) {
        json_auto_t *rows = columns_of(result, tables[i][1]);
        weft_page_table(page, "h2", tables[i][0], rows);
    }
    fputs(WEFT_PAGE_END, page);
}

static int run_replays(const weft_arguments *arguments, json_t *replayed) {
    weft_arguments own = *arguments;
    json_auto_t *options = own.options = json_copy(arguments->options);
    json_object_del(options, "html");
    weft_put_text(options, "policy", weft_option_text(arguments, "policy", "default"));
    return weft_command_replay.run(&own, replayed);
}

static int run(const weft_arguments *arguments, json_t *result) {
    const char *price_list = weft_option_text(arguments, "prices", NULL);
    if (price_list)
        WEFT_TRY(read_prices(price_list));
    json_auto_t *replayed = json_object(), *networks = json_array();
    WEFT_TRY(run_replays(arguments, replayed));
    const json_t *runs = json_object_get(replayed, "policies");
    size_t policies = json_array_size(runs) / (size_t)(arguments->count - 1);
    for (int i = 0; i < arguments->count - 1; i++) {
        json_auto_t *row = json_object();
        const json_t *best = best_run(runs, i * policies, policies);
        WEFT_TRY(describe_network(arguments, i, best, row));
        put_spread(row, best, best_run(runs, 0, policies) == json_array_get(runs, 0));
        json_array_append(networks, row);
    }
    judge(networks, price_list, result);
    static const char *const kept[] = {"jobs", "skipped", "load", "share", "seeds", "assumed"};
    for (size_t i = 0; i < WEFT_COUNT(kept); i++)
        json_object_set(result, kept[i], json_object_get(replayed, kept[i]));
    const json_t *logged = json_object_get(replayed, "logged");
    json_object_set(result, "logged_mean_wait", json_object_get(logged, "mean_wait"));
    json_object_set(result, "logged_utilization", json_object_get(logged, "utilization"));
    json_object_set(result, "networks", networks);
    FILE *page = weft_page_begin(arguments, result);
    if (page)
        write_page(page, result);
    return WEFT_OK;
}

static void show_tables(const json_t *result) {
    for (size_t i = 0; i < WEFT_COUNT(tables); i++) {
        json_auto_t *rows = columns_of(result, tables[i][1]);
        weft_show_titled(tables[i][0], rows);
    }
}

const weft_command weft_command_compare = {
    .name = "compare",
    .operands = "FABRIC... TRACE",
    .summary = "Say which network serves a log of jobs best, with how many parts, at what price",
    .details =
        "LIST prices any of switch, port, cable, host-cable and adapter, as in\n"
        "  --prices switch=9000,port=150,cable=300,host-cable=60\n"
        "TRACE is as for `weft replay`. Changes are against the first FABRIC. With --json, times\n"
        "are in seconds.\n\n" WEFT_FABRIC_HELP,
    .options =
        (const weft_option[]){
            {"prices", "LIST", "of the parts, in any one currency"},
            {"policy", "P,Q", "allocation policies, or all; each network gets its best (default)"},
            WEFT_REPLAY_OPTIONS,
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
    .withheld = "networks",
    .show = show_tables,
};
