#include "cli/commands/slurm/round.h"

// How many jobs are booked for later, how many are looked at, and how many tasks of one array.
enum { BOOKED_AHEAD = 16, LOOKED_AT = 500, TASKS_OF_ARRAY = 64 };

typedef struct {
    weft_slurm_job job;
    bool eligible; // only the gate or the lack of nodes holds it back
    bool limited;  // an account's or QOS's limit does, which Slurm tests only past the gate
    bool reserved; // it runs in a reservation
    bool behind;   // it has one host, and could delay a job before it that has no pin
    long tier, priority, number, order;
    weft_pin pin; // that it should have; none keeps it at the gate
    bool due;     // its hosts are free now
    char *list;   // for that pin
    char *hosts;  // for the log
} candidate;

typedef struct {
    weft_enforcer *enforcer;
    weft_slurm_queue queue;
    weft_cluster cluster;
    WEFT_ARRAY(candidate) candidates;
    weft_job_fit fit;
    int booked_ahead;
    double *deadlines; // by partition: when the first job in it that has no pin should start
} round_state;

static void free_round(round_state *round) {
    for (size_t i = 0; i < round->candidates.count; i++) {
        free(round->candidates.items[i].list);
        free(round->candidates.items[i].hosts);
    }
    free(round->candidates.items);
    free(round->deadlines);
    free(round->fit.opens);
    free(round->fit.room);
    weft_cluster_free(&round->cluster);
    weft_slurm_queue_free(&round->queue);
}

static bool is_heterogeneous(const weft_slurm_job *job) {
    return *weft_field(job->row, "HetJobID");
}

// The parts of a heterogeneous job start together, so they could not be kept apart.
static weft_class class_of(const round_state *round, const weft_slurm_job *job) {
    if (is_heterogeneous(job))
        return WEFT_INSENSITIVE;
    if (job->exclusive)
        return WEFT_SENSITIVE;
    return weft_comment_class(weft_field(job->row, "Comment"), round->enforcer->usual_class);
}

// Slurm cannot add a licence to a choice of them.
static bool is_left_to_slurm(const weft_slurm_job *job) {
    return strchr(weft_field(job->row, "Licenses"), '|');
}

static candidate make_candidate(const round_state *round, const weft_slurm_job *job) {
    const char *reason = weft_field(job->row, "Reason");
    candidate made = {
        .job = *job,
        .priority = weft_field_number(job->row, "PriorityLong"),
        .limited = weft_begins_with(reason, "Assoc|QOS|Max|Accounting"),
        .reserved = *weft_field(job->row, "Reservation"),
        .number = weft_field_number(job->row, "ArrayJobID"),
        .order = (long)round->candidates.count,
    };
    made.eligible = made.priority > 0 &&
                    !weft_begins_with(reason, "Dependency|JobHeld|BeginTime|Partition|Invalid|"
                                              "JobArrayTaskLimit|BadConstraints|Cleaning");
    return made;
}

// Slurm splits a task off its array when the task is changed. The rest stay at the gate.
static void add_tasks(round_state *round, const weft_slurm_job *array) {
    const char *tasks = weft_field(array->row, "ArrayTaskID"), *throttle = strchr(tasks, '%');
    long wanted =
        throttle ? WEFT_MIN(strtol(throttle + 1, NULL, 10), TASKS_OF_ARRAY) : TASKS_OF_ARRAY;
    for (char *rest = (char *)tasks; wanted > 0 && isdigit((unsigned char)*rest);) {
        long first = strtol(rest, &rest, 10), last = first, step = 1;
        if (*rest == '-')
            last = strtol(rest + 1, &rest, 10);
        if (*rest == ':')
            step = strtol(rest + 1, &rest, 10);
        if (*rest == '.') // squeue cut the list short, perhaps within a number
            return;
        for (long task = first; task <= last && wanted > 0; task += WEFT_MAX(step, 1), wanted--) {
            candidate made = make_candidate(round, array);
            snprintf(made.job.id, sizeof made.job.id, "%ld_%ld",
                     weft_field_number(array->row, "ArrayJobID"), task);
            WEFT_PUSH(round->candidates, made);
        }
        rest += *rest == ',';
    }
}

static void list_candidates(round_state *round) {
    json_t *refused = json_object();
    for (size_t i = 0; i < round->queue.jobs.count; i++) {
        const weft_slurm_job *job = &round->queue.jobs.items[i];
        if (!job->pending || is_left_to_slurm(job))
            continue;
        bool pinned = job->pin == WEFT_PIN_EXCLUDED || job->pin == WEFT_PIN_REQUIRED;
        if ((pinned && !strcmp(weft_field(job->row, "Reason"), "BadConstraints")) ||
            json_object_get(round->enforcer->refused, job->id))
            json_object_set_new(refused, job->id, json_true());
        bool whole_array = strpbrk(weft_field(job->row, "ArrayTaskID"), ",-%");
        if (whole_array && job->gated && !job->one_host) {
            add_tasks(round, job);
            continue;
        }
        candidate made = make_candidate(round, job);
        made.eligible &= !whole_array;
        WEFT_PUSH(round->candidates, made);
    }
    json_decref(round->enforcer->refused);
    round->enforcer->refused = refused;
}

// The order in which Slurm tries jobs, but with those that a limit holds back last.
static int compare_candidates(const void *one, const void *other) {
    const candidate *first = one, *second = other;
    const long keys[][2] = {{first->limited, second->limited}, {second->reserved, first->reserved},
                            {second->tier, first->tier},       {second->priority, first->priority},
                            {first->number, second->number},   {first->order, second->order}};
    for (size_t key = 0; key < WEFT_COUNT(keys); key++) {
        if (keys[key][0] != keys[key][1])
            return keys[key][0] < keys[key][1] ? -1 : 1;
    }
    return 0;
}

static bool asks_for(const round_state *round, const weft_slurm_job *job, size_t partition) {
    return weft_list_has(weft_field(job->row, "Partition"),
                         round->cluster.partition_names.items[partition]);
}

static void sort_candidates(round_state *round) {
    for (size_t i = 0; i < round->candidates.count; i++) {
        candidate *waiting = &round->candidates.items[i];
        const char *task = strchr(waiting->job.id, '_');
        waiting->order = task ? strtol(task + 1, NULL, 10) : waiting->order;
        for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
            long tier = round->cluster.partitions.items[partition].tier;
            if (asks_for(round, &waiting->job, partition))
                waiting->tier = WEFT_MAX(waiting->tier, tier);
        }
    }
    qsort(round->candidates.items, round->candidates.count, sizeof(candidate), compare_candidates);
}

static void book_running_jobs(round_state *round) {
    const weft_slurm_job *jobs = round->queue.jobs.items;
    for (size_t i = 0, count = round->queue.jobs.count; i < count; i++) {
        if (jobs[i].pending)
            continue;
        weft_booking booking = {.class = class_of(round, &jobs[i]),
                                .running = true,
                                .exclusive = jobs[i].exclusive,
                                .end = weft_job_seconds(&jobs[i])};
        long whole = weft_field_number(jobs[i].row, "HetJobID");
        for (;; i++) { // the parts of a heterogeneous job exchange messages, so they count as one
            weft_known_hosts(round->cluster.fabric, weft_field(jobs[i].row, "NodeList"),
                             &booking.hosts);
            if (!whole || i + 1 == count || weft_field_number(jobs[i + 1].row, "HetJobID") != whole)
                break;
        }
        if (booking.hosts.count)
            qsort(booking.hosts.items, booking.hosts.count, sizeof(int), weft_compare_ints);
        weft_calendar_add(round->enforcer->calendar, booking);
    }
}

static weft_waiting_job describe(const round_state *round, const weft_slurm_job *job) {
    weft_class class = class_of(round, job);
    bool shares = weft_word_among(weft_field(job->row, "OverSubscribe"), "OK|YES");
    return (weft_waiting_job){
        .request = {.count = round->fit.count,
                    .class = class,
                    .seed = (uint64_t)weft_field_number(job->row, "ArrayJobID")},
        .exclusive = job->exclusive,
        .at_once = round->booked_ahead >= BOOKED_AHEAD,
        .seconds = weft_job_seconds(job),
        .opens = round->fit.opens,
        .room = shares && class == WEFT_INSENSITIVE ? round->fit.room : NULL,
    };
}

// Keeps a job to the hosts that it names, if they are all that it needs.
static bool keep_to_required(round_state *round, const weft_slurm_job *job) {
    const weft_fabric *fabric = round->cluster.fabric;
    WEFT_SCOPED weft_ints required = {0};
    if (!weft_known_hosts(fabric, job->required, &required) ||
        required.count < (size_t)round->fit.most)
        return false;
    WEFT_SCOPED bool *is_required = WEFT_NEW(bool, fabric->hosts);
    for (size_t i = 0; i < required.count; i++)
        is_required[required.items[i]] = true;
    round->fit.count = round->fit.most = (int)required.count;
    for (int host = 0; host < fabric->hosts; host++) {
        if (!is_required[host])
            round->fit.opens[host] = INFINITY;
    }
    return true;
}

// Fits the job to a partition, and says how it could be pinned there.
static weft_pin fit_job(round_state *round, const weft_slurm_job *job, int partition) {
    weft_cluster_fit(&round->cluster, job, partition, &round->fit);
    bool understood = round->fit.suitable >= round->fit.count && !is_heterogeneous(job) &&
                      weft_constraint_is_plain(weft_field(job->row, "Feature")) &&
                      !json_object_get(round->enforcer->refused, job->id);
    if (!understood)
        return WEFT_PIN_NONE;
    if (*job->required)
        return keep_to_required(round, job) ? WEFT_PIN_UNTOUCHED : WEFT_PIN_NONE;
    // Slurm holds the queue for a job that excludes nodes, but not for one that requires them.
    return *job->excluded ? WEFT_PIN_REQUIRED : WEFT_PIN_EXCLUDED;
}

// A job that takes a range of sizes gets its largest if that is free now, and else its smallest.
static weft_booking find_hosts(round_state *round, const weft_slurm_job *job, weft_pin pin) {
    weft_waiting_job waiting = describe(round, job), largest = waiting;
    if (round->fit.most > round->fit.count && pin == WEFT_PIN_EXCLUDED) {
        largest.request.count = round->fit.most;
        largest.at_once = largest.loose = true;
        weft_booking booking = weft_calendar_find(round->enforcer->calendar, &largest);
        if (booking.hosts.count)
            return booking;
    }
    return weft_calendar_find(round->enforcer->calendar, &waiting);
}

// Slurm may give the job any node of its partitions. Returns false if the network has none of them.
static bool fit_anywhere(round_state *round, const weft_slurm_job *job) {
    const weft_cluster *cluster = &round->cluster;
    bool any = false;
    for (int host = 0; host < cluster->fabric->hosts; host++)
        round->fit.opens[host] = INFINITY;
    for (size_t partition = 0; partition < cluster->partitions.count; partition++) {
        const weft_ints *nodes = &cluster->partitions.items[partition].nodes;
        size_t count = asks_for(round, job, partition) ? nodes->count : 0;
        for (size_t i = 0; i < count; i++) {
            int host = cluster->nodes.items[nodes->items[i]].host;
            if (host >= 0)
                round->fit.opens[host] = 0;
            any |= host >= 0;
        }
    }
    return any;
}

// Later jobs must not delay a job while it waits for hosts that Slurm does not yet know to keep.
static void add_booking(round_state *round, const weft_slurm_job *job, weft_booking booking) {
    bool booked = booking.hosts.count > 0;
    double deadline = booking.expected;
    if (isfinite(deadline)) // a job with no time limit never ends in time
        deadline = fmin(deadline, WEFT_UNLIMITED_SECONDS - 1);
    if (isfinite(deadline) && (!booked || booking.expected < booking.start)) {
        weft_waiting_job waiting = describe(round, job);
        weft_calendar_keep_clear(round->enforcer->calendar, &waiting, deadline);
    }
    for (size_t partition = 0; !booked && partition < round->cluster.partitions.count;
         partition++) {
        if (asks_for(round, job, partition))
            round->deadlines[partition] = fmin(round->deadlines[partition], deadline);
    }
    round->booked_ahead += booking.expected > 0 && isfinite(booking.expected);
    weft_calendar_add(round->enforcer->calendar, booking);
}

static void plan_anywhere(round_state *round, candidate *waiting) {
    bool in_network = fit_anywhere(round, &waiting->job);
    weft_waiting_job job = describe(round, &waiting->job);
    weft_booking booking = weft_calendar_find_anywhere(round->enforcer->calendar, &job);
    if (booking.hosts.count || !in_network) {
        waiting->pin = WEFT_PIN_UNTOUCHED;
        waiting->list = weft_copy_text("");
    }
    add_booking(round, &waiting->job, booking);
}

static bool is_sooner(const weft_booking *booking, const weft_booking *best) {
    if (!booking->hosts.count != !best->hosts.count)
        return booking->hosts.count > 0;
    return booking->start < best->start;
}

static void plan_job(round_state *round, candidate *waiting) {
    const weft_slurm_job *job = &waiting->job;
    weft_booking best = {.start = INFINITY, .expected = INFINITY};
    weft_pin pin = WEFT_PIN_NONE;
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
        weft_pin possible =
            asks_for(round, job, partition) ? fit_job(round, job, (int)partition) : WEFT_PIN_NONE;
        if (possible == WEFT_PIN_NONE)
            continue;
        if (round->fit.most == 1 && !round->enforcer->separates) { // nothing to choose or promise
            pin = WEFT_PIN_NONE;
            break;
        }
        pin = possible;
        weft_booking booking = find_hosts(round, job, pin);
        if (is_sooner(&booking, &best)) {
            free(best.hosts.items);
            best = booking;
        } else {
            free(booking.hosts.items);
        }
    }
    if (pin == WEFT_PIN_NONE) {
        free(best.hosts.items);
        plan_anywhere(round, waiting);
        return;
    }
    if (best.hosts.count) {
        waiting->pin = pin;
        waiting->due = best.start == 0;
        waiting->hosts = weft_hostlist_text(round->cluster.fabric->host_names.items, &best.hosts);
        waiting->list = pin == WEFT_PIN_EXCLUDED
                            ? weft_cluster_others(&round->cluster, job, &best.hosts)
                            : weft_copy_text(pin == WEFT_PIN_REQUIRED ? waiting->hosts : "");
    }
    add_booking(round, job, best);
}

// Slurm keeps nodes only for jobs that are through the gate.
static bool could_delay_others(const round_state *round, const weft_slurm_job *job) {
    bool delays = false;
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
        if (!asks_for(round, job, partition))
            continue;
        if (weft_job_seconds(job) <= round->deadlines[partition])
            return false;
        delays = true;
    }
    return delays;
}

static void set_small_jobs(const round_state *round, bool closed) {
    WEFT_SCOPED WEFT_ARRAY(const weft_slurm_job *) jobs = {0};
    for (size_t i = 0; i < round->candidates.count; i++) {
        const candidate *waiting = &round->candidates.items[i];
        if (waiting->job.one_host && waiting->behind == closed && waiting->job.gated != closed)
            WEFT_PUSH(jobs, &waiting->job);
    }
    weft_gate_set_small(jobs.items, jobs.count, closed);
}

// Slurm may write a host list in another way than it was given.
static bool same_hosts(const char *one, const char *other) {
    if (!strcmp(one, other))
        return true;
    WEFT_SCOPED weft_chars first = {0}, second = {0};
    if (weft_hostlist_read(one, &first) || weft_hostlist_read(other, &second) ||
        first.count != second.count)
        return false;
    WEFT_FREED_BY(weft_names_free) weft_names names = {0};
    weft_each_name (name, first)
        weft_names_add(&names, name);
    weft_each_name (name, second) {
        if (weft_names_find(&names, name) < 0)
            return false;
    }
    return true;
}

static bool must_change(const candidate *waiting) {
    const weft_slurm_job *job = &waiting->job;
    if (job->one_host)
        return false;
    if (waiting->pin == WEFT_PIN_NONE)
        return !job->gated || job->pin != WEFT_PIN_NONE;
    return job->gated || job->pin != waiting->pin || !same_hosts(job->pinned, waiting->list);
}

static int change(round_state *round, const candidate *waiting, bool open) {
    const weft_slurm_job *job = &waiting->job;
    if (open ? weft_gate_open(job, waiting->pin, waiting->list) : weft_gate_close(job)) {
        bool late = strstr(weft_error_text(), "no longer pending") ||
                    strstr(weft_error_text(), "already finished") ||
                    strstr(weft_error_text(), "Invalid job id");
        if (late)
            return weft_fail(WEFT_ERR_PENDING, "job %s no longer waits", job->id);
        bool again = json_object_get(round->enforcer->refused, job->id);
        json_object_set_new(round->enforcer->refused, job->id, json_true());
        weft_fail(WEFT_ERR_SYSTEM, "job %s: %s", job->id, weft_error_text());
        if (!again || job->pin != WEFT_PIN_NONE)
            return WEFT_ERR_SYSTEM;
        fprintf(stderr, "weft enforce: %s\n", weft_error_text()); // one job must not stop all
        return WEFT_OK;
    }
    round->enforcer->changes++;
    if (open)
        fprintf(stderr, "weft: job %s (%s) may start %s%s\n", job->id,
                weft_job_classes[class_of(round, job)], waiting->hosts ? "on " : "anywhere",
                waiting->hosts ?: "");
    return WEFT_OK;
}

// Slurm may start an open job at any moment. So all the pins that are to change are shut first,
// from the back of the queue, and a job that has started meanwhile spoils the plan. The foremost
// is changed in one step, lest others take its hosts while it is shut.
static int apply_plan(round_state *round) {
    WEFT_SCOPED weft_ints changing = {0};
    const candidate *all = round->candidates.items;
    for (size_t i = 0; i < round->candidates.count; i++) {
        if (must_change(&all[i]))
            WEFT_PUSH(changing, (int)i);
    }
    for (size_t i = changing.count; i-- > 0;) {
        const candidate *waiting = &all[changing.items[i]];
        bool in_one_step = i == 0 || waiting->job.gated;
        if (waiting->pin == WEFT_PIN_NONE || !in_one_step)
            WEFT_TRY(change(round, waiting, false));
    }
    for (size_t i = 0; i < changing.count; i++) {
        if (all[changing.items[i]].pin != WEFT_PIN_NONE)
            WEFT_TRY(change(round, &all[changing.items[i]], true));
    }
    return WEFT_OK;
}

// Slurm may never accept some hosts, as when they span its blocks, and yet not say so. A job that
// it tries in vain would hold up the queue.
static void find_stalled(round_state *round) {
    weft_enforcer *enforcer = round->enforcer;
    json_t *stalled = json_object();
    for (size_t i = 0; i < round->candidates.count; i++) {
        const candidate *waiting = &round->candidates.items[i];
        const char *id = waiting->job.id, *reason = weft_field(waiting->job.row, "Reason");
        bool excused = waiting->limited || weft_word_among(reason, "Priority|Licenses|None");
        if (!waiting->due || excused || must_change(waiting))
            continue;
        json_int_t deadline = json_integer_value(json_object_get(enforcer->stalled, id));
        deadline = deadline ?: (json_int_t)weft_deadline(enforcer->patience);
        json_object_set_new(stalled, id, json_integer(deadline));
        if (weft_now() > (uint64_t)deadline)
            json_object_set_new(enforcer->refused, id, json_true());
    }
    json_decref(enforcer->stalled);
    enforcer->stalled = stalled;
}

static int plan_and_apply(round_state *round) {
    const weft_fabric *fabric = round->enforcer->fabric;
    WEFT_TRY(weft_cluster_read(fabric, &round->cluster));
    round->fit.opens = WEFT_NEW(double, fabric->hosts);
    round->fit.room = WEFT_NEW(bool, fabric->hosts);
    sort_candidates(round);
    weft_calendar_clear(round->enforcer->calendar);
    book_running_jobs(round);
    round->deadlines = WEFT_NEW(double, round->cluster.partitions.count);
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++)
        round->deadlines[partition] = INFINITY;
    for (size_t i = 0, looked_at = 0; i < round->candidates.count; i++) {
        candidate *waiting = &round->candidates.items[i];
        if (waiting->job.one_host)
            waiting->behind = could_delay_others(round, &waiting->job);
        else if (waiting->eligible && looked_at++ < LOOKED_AT)
            plan_job(round, waiting);
    }
    find_stalled(round);
    set_small_jobs(round, true);
    return apply_plan(round);
}

int weft_enforce_round(weft_enforcer *enforcer) {
    WEFT_FREED_BY(free_round) round_state round = {.enforcer = enforcer};
    WEFT_TRY(weft_slurm_queue_read(&round.queue));
    list_candidates(&round);
    bool any_to_place = false;
    for (size_t i = 0; i < round.candidates.count; i++)
        any_to_place |= !round.candidates.items[i].job.one_host;
    if (any_to_place)
        WEFT_TRY(plan_and_apply(&round));
    set_small_jobs(&round, false);
    return WEFT_OK;
}
