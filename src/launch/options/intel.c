// Intel MPI's variables for pinning. The usual ones are obeyed, and the others refused.
#include "base/processor_list.h"
#include "fabric/text.h"
#include "launch/map/machine.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

static const char *const obeyed[] = {"I_MPI_PIN_DOMAIN", "I_MPI_PIN_PROCESSOR_LIST",
                                     "I_MPI_PIN_ORDER"};
static const char *const refused[] = {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "I_MPI_PIN_PROCS",
                                      "I_MPI_PIN_CELL"};

static bool is_pinning_off(void) {
    return weft_word_among(weft_launch_variable("I_MPI_PIN") ?: "", "0|no|off|disable|false");
}

static const char *first_set(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (weft_launch_variable(names[i]))
            return names[i];
    }
    return NULL;
}

const char *weft_intel_variable(void) {
    if (is_pinning_off())
        return "I_MPI_PIN";
    return first_set(obeyed, WEFT_COUNT(obeyed)) ?: first_set(refused, WEFT_COUNT(refused));
}

static int refuse(const char *name, const char *choices) {
    return weft_fail(WEFT_ERR_INPUT, "%s=%s cannot be obeyed; %sunset it, or give -bind-to", name,
                     weft_launch_variable(name), choices);
}

// One processor for each rank, in the list's order.
static int read_processor_list(const char *text) {
    weft_hydra_binding *binding = &weft_placement.binding;
    *binding = (weft_hydra_binding){WEFT_HYDRA_LISTS, .lists_repeat = true};
    WEFT_SCOPED weft_ints numbers = {0};
    if (!weft_processors_read_in_order(text, &numbers))
        return refuse("I_MPI_PIN_PROCESSOR_LIST", "list numbers as in 0,4-7, ");
    for (size_t i = 0; i < numbers.count; i++)
        weft_words_add(&binding->lists, weft_format("%d", numbers.items[i]));
    return WEFT_OK;
}

// Leaves the count at zero for domains that are equal shares.
static int read_domain_size(const char *text, weft_objects *size) {
    static const int kinds[] = {WEFT_PART_CORE, WEFT_PART_SOCKET, WEFT_PART_SOCKET, WEFT_PART_NUMA,
                                WEFT_PART_HOST, WEFT_PART_L1,     WEFT_PART_L2,     WEFT_PART_L3};
    int choice = weft_find_choice(text, "core|socket|sock|numa|node|cache1|cache2|cache3", "");
    if (choice >= 0) {
        *size = (weft_objects){kinds[choice], 1};
        return WEFT_OK;
    }
    const char *threads =
        weft_word_among(text, "omp") ? weft_launch_variable("OMP_NUM_THREADS") : text;
    if (!threads || weft_word_among(text, "auto"))
        return WEFT_OK;
    WEFT_SCOPED char *outermost = weft_format("%.*s", (int)strcspn(threads, ","), threads);
    size->kind = WEFT_PART_THREAD;
    return weft_read_count("", outermost, 1, &size->count);
}

static int read_domain(const char *text, weft_intel_domain *domain) {
    WEFT_SCOPED char *size = weft_copy_text(text);
    char *layout = size;
    strsep(&layout, ":");
    // Beside a layout, Intel MPI takes a number now for cores and now for hardware threads.
    bool known_layout =
        !layout || (weft_word_among(layout, "compact") && weft_word_among(size, "omp|auto"));
    if (!known_layout || read_domain_size(size, &domain->size))
        return refuse("I_MPI_PIN_DOMAIN",
                      "use auto, omp, a number, core, cache1 to cache3, numa, socket or node, ");
    domain->compact |= layout != NULL;
    return WEFT_OK;
}

int weft_intel_read(void) {
    if (is_pinning_off()) {
        weft_placement.binding.how = WEFT_HYDRA_NONE;
        return WEFT_OK;
    }
    const char *unknown = first_set(refused, WEFT_COUNT(refused));
    if (unknown)
        return refuse(unknown, "");
    const char *order = weft_launch_variable("I_MPI_PIN_ORDER") ?: "bunch";
    if (!weft_word_among(order, "bunch|compact"))
        return refuse("I_MPI_PIN_ORDER", "use bunch or compact, ");
    weft_placement.domain.compact = weft_word_among(order, "compact");

    // Intel's manual has a domain override a list.
    const char *domain = weft_launch_variable("I_MPI_PIN_DOMAIN");
    const char *list = weft_launch_variable("I_MPI_PIN_PROCESSOR_LIST");
    if (domain)
        return read_domain(domain, &weft_placement.domain);
    return list ? read_processor_list(list) : WEFT_OK;
}
