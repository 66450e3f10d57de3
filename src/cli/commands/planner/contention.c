#include "plan/contention.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "base/word.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/page.h"
#include "cli/commands/slurm/listing.h"
#include "fabric/fabric.h"
#include "plan/allocate.h"
#include "plan/replay/behaviour.h"

enum { RIVALS_OF_JOB = 5, JOBS_ON_LINK = 10 };

static const char *const tables[][2] = {{"jobs", "Jobs, the most slowed first"},
                                        {"pairs", "Who slows whom"},
                                        {"links", "Shared links, the most harmful first"}};

static weft_fabric *fabric;
static weft_listed_jobs listed;
static weft_ints positions; // in `listed`, of the study's jobs
static weft_contention study;

static int ask_slurm(void) {
    json_auto_t *rows = NULL;
    WEFT_TRY(weft_slurm_rows("squeue", "JobArrayID,NodeList,Comment",
                             (const char *[]){"--states=RUNNING", "--sort=i", NULL}, &rows));
    json_t *row;
    size_t index;
    json_array_foreach (rows, index, row) {
        weft_listed_job job = {.id = weft_copy_text(weft_field(row, "JobArrayID"))};
        job.has_class = weft_comment_gives_class(weft_field(row, "Comment"));
        job.class = weft_comment_class(weft_field(row, "Comment"), WEFT_INSENSITIVE);
        if (!weft_known_hosts(fabric, weft_field(row, "NodeList"), &job.hosts))
            fprintf(stderr, "weft: job %s has hosts that the network lacks; they are left out\n",
                    job.id);
        WEFT_PUSH(listed, job);
    }
    return WEFT_OK;
}

// A job that gives no class may be sensitive, so it is taken to be.
static int add_jobs(const weft_arguments *arguments, json_t *result) {
    double share = 0.3;
    WEFT_TRY(weft_option_number(arguments, "share", 0, 1, &share));
    int pattern = weft_word_find(weft_option_text(arguments, "pattern", "alltoall"), "pattern",
                                 weft_job_patterns, WEFT_JOB_PATTERNS);
    if (pattern < 0)
        return WEFT_ERR_INPUT;
    long running = 0;
    for (size_t i = 0; i < listed.count; i++) {
        const weft_listed_job *job = &listed.items[i];
        if (job->paused)
            continue;
        running++;
        weft_class class = job->has_class ? job->class : WEFT_SENSITIVE;
        weft_behaviour behaviour = {.class = class,
                                    .pattern = pattern,
                                    .share = class == WEFT_SENSITIVE ? share : share / 10};
        if (job->hosts.count > 1) {
            WEFT_PUSH(study.jobs, (weft_contender){.hosts = &job->hosts, .behaviour = behaviour});
            WEFT_PUSH(positions, (int)i);
        }
    }
    weft_put_whole(result, "running", running);
    weft_put_whole(result, "on_several_hosts", (long)study.jobs.count);
    weft_put_text(result, "pattern", weft_job_patterns[pattern]);
    weft_put_real(result, "share", share);
    return WEFT_OK;
}

// A job that has no id goes by its place in the file.
static json_t *name_of(int job) {
    int position = positions.items[job];
    return json_string(listed.items[position].id) ?: json_sprintf("%d", position + 1);
}

static void add_pairs(int job, json_t *names, json_t *pairs) {
    WEFT_SCOPED weft_rivals rivals = weft_contention_rivals(&study, job);
    for (size_t i = 0; i < WEFT_MIN(rivals.count, RIVALS_OF_JOB); i++) {
        weft_rival rival = rivals.items[i];
        json_array_append_new(names, name_of(rival.job));
        json_array_append_new(pairs, json_pack("{so so sf si so}", "job", name_of(job), "slowed_by",
                                               name_of(rival.job), "slowdown", rival.slowdown,
                                               "links", rival.links, "worst_link",
                                               weft_link_ends(fabric, rival.worst_link)));
    }
}

static void report_jobs(int top, json_t *result) {
    int count = (int)study.jobs.count, slowed = 0;
    WEFT_SCOPED double *keys = WEFT_NEW(double, count);
    for (int job = 0; job < count; job++) {
        keys[job] = -study.jobs.items[job].slowdown;
        slowed += study.jobs.items[job].worst_link >= 0;
    }
    WEFT_SCOPED int *order = weft_order_by(keys, count);
    json_t *jobs = json_array(), *pairs = json_array();
    for (int i = 0; i < WEFT_MIN(count, top); i++) {
        const weft_contender *job = &study.jobs.items[order[i]];
        bool has_class = listed.items[positions.items[order[i]]].has_class;
        json_t *rivals = json_array();
        add_pairs(order[i], rivals, pairs);
        json_array_append_new(
            jobs, json_pack("{so si ss sf sf so so}", "job", name_of(order[i]), "hosts",
                            (int)job->hosts->count, "class",
                            has_class ? weft_job_classes[job->behaviour.class] : "unknown",
                            "slowdown", job->slowdown, "stretch_alone", job->alone, "worst_link",
                            weft_link_ends(fabric, job->worst_link), "slowed_by", rivals));
    }
    weft_put_whole(result, "slowed", slowed);
    json_object_set_new(result, "jobs", jobs);
    json_object_set_new(result, "pairs", pairs);
}

static void report_links(int top, json_t *result) {
    WEFT_SCOPED double *keys = WEFT_NEW(double, fabric->links);
    int contended = 0, shared = 0;
    for (int link = 0; link < fabric->links; link++) {
        bool is_shared = study.first[link + 1] - study.first[link] > 1;
        double busy = study.busy[link] / (1 + study.busy[link]); // below any slowdown
        keys[link] = is_shared ? -fmax(study.worst[link], busy) : 1;
        shared += is_shared;
        contended += study.worst[link] > 0;
    }
    WEFT_SCOPED int *order = weft_order_by(keys, fabric->links);
    json_t *rows = json_array();
    for (int i = 0; i < WEFT_MIN(shared, top); i++) {
        int link = order[i], first = study.first[link], users = study.first[link + 1] - first;
        json_t *names = json_array();
        for (int user = 0; user < WEFT_MIN(users, JOBS_ON_LINK); user++)
            json_array_append_new(names, name_of(study.users[first + user].job));
        json_array_append_new(rows, json_pack("{ss ss sf sf si so}", "from",
                                              fabric->names[weft_link_from(fabric, link)], "to",
                                              fabric->names[fabric->to[link]], "slowdown",
                                              fmax(study.worst[link], 1), "busy_share",
                                              study.busy[link], "job_count", users, "jobs", names));
    }
    weft_put_whole(result, "shared_links", shared);
    weft_put_whole(result, "contended_links", contended);
    json_object_set_new(result, "links", rows);
}

static void write_page(FILE *page, const json_t *result) {
    double busiest = 0;
    for (int link = 0; link < fabric->links; link++)
        busiest = fmax(busiest, study.busy[link]);
    fputs("<h2>Load between switches</h2>", page);
    weft_page_fabric(page, fabric, study.busy, 1, busiest, false);
    for (size_t i = 0; i < WEFT_COUNT(tables); i++)
        weft_page_table(page, "h2", tables[i][1], json_object_get(result, tables[i][0]));
    fputs(WEFT_PAGE_END, page);
}

static int run(const weft_arguments *arguments, json_t *result) {
    long top = 20;
    WEFT_TRY(weft_option_integer(arguments, "top", 1, INT_MAX, &top));
    const char *file = weft_option_text(arguments, "jobs", NULL);
    WEFT_TRY(weft_open_fabric(arguments, arguments->operands[0], &fabric));
    WEFT_TRY(file ? weft_list_jobs(file, fabric, &listed) : ask_slurm());
    json_auto_t *found = json_object();
    WEFT_TRY(add_jobs(arguments, found));
    WEFT_TRY(weft_contention_study(&study, fabric));
    json_object_update(result, found);
    report_jobs((int)top, result);
    report_links((int)top, result);
    json_object_set_new(result, "assumed",
                        json_pack("[s]",
                                  "the jobs communicate by that pattern, for that share of their "
                                  "time, or a tenth of it if they are insensitive"));
    weft_put_assumptions(result, fabric);
    FILE *page = weft_page_begin(arguments, result);
    if (page)
        write_page(page, result);
    return WEFT_OK;
}

static void show_tables(const json_t *result) {
    for (size_t i = 0; i < WEFT_COUNT(tables); i++)
        weft_show_titled(tables[i][1], json_object_get(result, tables[i][0]));
}

const weft_command weft_command_contention = {
    .name = "contention",
    .operands = "[FABRIC]",
    .summary = "Say which running jobs slow each other, and on which links",
    .details =
        "The jobs are Slurm's, unless --jobs is given; without FABRIC, so is the network.\n"
        "This is a prediction from the jobs' hosts: it measures no traffic.\n\n" WEFT_FABRIC_HELP,
    .options =
        (const weft_option[]){
            {"jobs", "FILE", "saved output of squeue, or lines such as `h[0-3] sensitive`"},
            {"share", "SHARE", "of its time that a job communicates, unless insensitive (0.3)"},
            {"pattern", "NAME", "alltoall, stencil3d, stencil2d or ring (alltoall)"},
            {"top", "N", "how many jobs and links to list (20)"},
            WEFT_FABRIC_OPTIONS,
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
    .withheld = "jobs|pairs|links",
    .show = show_tables,
};
