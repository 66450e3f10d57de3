#include "launch/options/hosts.h"

#include <fnmatch.h>

#include "fabric/hostlist.h"
#include "fabric/text.h"
#include "launch/options/lines.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

enum { NO_SLOTS = -2 }; // marks a host with slots=0 until it is dropped

static const char slots_keys[] = "slots|slot|cpu|cpus|count";
static const char most_slots_keys[] = "max_slots|max-slots|slots_max|slots-max|max_cpu|max-cpu|"
                                      "max_count|max-count";

static bool is_number(const char *word) {
    return !word[strspn(word, "0123456789")];
}

// A name goes on to ssh and srun as a word of its own, so it must not look like anything else. Nor
// must a count or a keyword that has come adrift from its host pass for one.
int weft_hosts_add(weft_hosts *hosts, const char *name, int slots) {
    bool well_formed = *name != '-' && fnmatch("*[!-._@[:alnum:]]*", name, 0) &&
                       strlen(name) <= WEFT_MAX_NAME && strspn(name, "-._@") < strlen(name);
    if (!well_formed || is_number(name) || weft_word_among(name, "slots|max_slots|max-slots"))
        return weft_fail(WEFT_ERR_INPUT,
                         "'%.80s' is not a host name; write HOST or HOST:4, or in a file also "
                         "HOST slots=4",
                         name);
    if (hosts->count == WEFT_MAX_HOSTS)
        return weft_fail(WEFT_ERR_INPUT, "there are more than %d hosts", WEFT_MAX_HOSTS);
    WEFT_PUSH(*hosts, (weft_listed_host){.name = weft_copy_text(name), .slots = slots});
    return WEFT_OK;
}

static int read_slots(const char *what, const char *text, int *slots) {
    *slots = WEFT_SLOT_PER_CPU;
    if (weft_word_among(text, "*|auto"))
        return WEFT_OK;
    WEFT_TRY(weft_read_count(what, text, 0, slots));
    if (!*slots)
        *slots = NO_SLOTS;
    return WEFT_OK;
}

static void drop_hosts_without_slots(weft_hosts *hosts) {
    size_t kept = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        if (hosts->items[i].slots != NO_SLOTS)
            hosts->items[kept++] = hosts->items[i];
    }
    hosts->count = kept;
}

// An entry is a name or one of Slurm's ranges, and then perhaps a colon and a count for each host.
static int add_entry(weft_hosts *hosts, char *entry) {
    const char *names = strsep(&entry, ":");
    int slots = 0;
    if (entry)
        WEFT_TRY(read_slots(names, entry, &slots));
    if (!strchr(names, '['))
        return weft_hosts_add(hosts, names, slots);
    WEFT_SCOPED weft_chars range = {0};
    WEFT_TRY(weft_hostlist_read(names, &range));
    weft_each_name (name, range)
        WEFT_TRY(weft_hosts_add(hosts, name, slots));
    return WEFT_OK;
}

static int add_entries(weft_hosts *hosts, char *list) {
    bool in_range = false;
    for (char *letter = list; *letter; letter++) {
        in_range = *letter == '[' || (in_range && *letter != ']');
        if (!in_range && strchr(",; \t\r", *letter))
            *letter = '\n';
    }
    while (list) {
        char *entry = strsep(&list, "\n");
        if (*entry)
            WEFT_TRY(add_entry(hosts, entry));
    }
    return WEFT_OK;
}

int weft_hosts_add_list(weft_hosts *hosts, const char *list) {
    WEFT_SCOPED char *copy = weft_copy_text(list);
    WEFT_TRY(add_entries(hosts, copy));
    drop_hosts_without_slots(hosts);
    return hosts->count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "the list of hosts is empty");
}

static int log_in_as(weft_listed_host *host, const char *user) {
    WEFT_SCOPED char *login = weft_format("%s@%s", user, host->name);
    WEFT_SCOPED weft_hosts checked = {0};
    WEFT_TRY(weft_hosts_add(&checked, login, 0));
    host->name = checked.items[0].name;
    return WEFT_OK;
}

// `word` is KEY=VALUE, or a bare count.
static int describe_host(weft_listed_host *host, const char *word) {
    const char *value = is_number(word) ? word : strchr(word, '=') + 1;
    if (value == word || weft_find_choice(word, slots_keys, "=") >= 0)
        return read_slots("slots", value, &host->slots);
    if (weft_find_choice(word, most_slots_keys, "=") >= 0)
        return weft_read_count("max_slots", value, 1, &host->most_slots);
    if (weft_begins_with(word, "user=|username=|user_name=|user-name="))
        return log_in_as(host, value);
    if (weft_begins_with(word, "binding=")) {
        host->binding = value;
        return weft_hydra_read_binding(value, &(weft_hydra_binding){0});
    }
    // These tell other launchers of a network, or of what hwloc finds out anyway.
    if (weft_begins_with(word,
                         "ifhn=|boards=|sockets=|cores=|sockets_per_board=|cores_per_socket="))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT,
                     "'%.80s' cannot be obeyed; a host may have slots=, max_slots=, user= and "
                     "binding=",
                     word);
}

// Grid Engine writes HOST SLOTS QUEUE PROCESSORS.
static bool is_grid_engines(const weft_words *line) {
    if (line->count < 3 || line->count > 4 || !is_number(line->items[1]))
        return false;
    const char *queue = line->items[2], *processors = line->items[3];
    if (processors && weft_word_among(processors, "UNDEFINED|<NULL>"))
        return true;
    return strchr(queue, '@') || !fnmatch("*.q?(=*)", queue, FNM_EXTMATCH);
}

static int add_line(char *text, void *context) {
    weft_hosts *hosts = context;
    weft_close_up(text, "=:");
    WEFT_SCOPED weft_words line = {0};
    WEFT_TRY(weft_split_words(text, &line));
    if (is_grid_engines(&line))
        line.count = 2;

    size_t latest = hosts->count; // the first host of the last word that named any
    for (int i = 0; i < line.count; i++) {
        char *word = line.items[i];
        bool describes = hosts->count > latest && (is_number(word) || strchr(word, '='));
        if (!describes) {
            latest = hosts->count;
            WEFT_TRY(add_entries(hosts, word));
        }
        for (size_t host = latest; describes && host < hosts->count; host++)
            WEFT_TRY(describe_host(&hosts->items[host], word));
    }
    return WEFT_OK;
}

int weft_hosts_add_file(weft_hosts *hosts, const char *path) {
    WEFT_TRY(weft_read_lines(path, add_line, hosts));
    drop_hosts_without_slots(hosts);
    for (size_t i = 0; i < hosts->count; i++) {
        weft_listed_host *host = &hosts->items[i];
        host->in_file = true;
        host->slots = host->slots ?: host->most_slots;
        if (host->most_slots && host->slots > host->most_slots)
            return weft_fail(WEFT_ERR_INPUT, "%s: %s has more slots than its max_slots", path,
                             host->name);
    }
    return hosts->count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "%s names no host", path);
}
