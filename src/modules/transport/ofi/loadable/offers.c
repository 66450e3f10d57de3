#include "modules/transport/ofi/loadable/offers.h"

#include <glob.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/processor_list.h"
#include "base/setting.h"
#include "engine/core/identity.h"
#include "engine/host/host.h"
#include "modules/transport/ofi/ofi.h"

// In order of preference. Those before `verbs` each drive one maker's network, and do so better
// than verbs does where it also can.
static const char *const providers[] = {"cxi", "efa", "gni", "psm2", "opx", "verbs", "psm3"};
enum { FIRST_GENERAL_PROVIDER = 5 };

// Older EFA devices use RDMA only for those who ask for version 1.18 of the interface.
static struct fi_info *ask_libfabric(void) {
    WEFT_OFI_KEEP_SIGNALS;
    struct fi_info *hints = fi_allocinfo(), *offers = NULL;
    if (!hints)
        return NULL;
    hints->caps =
        FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ | FI_WRITE | FI_REMOTE_WRITE;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    fi_getinfo(WEFT_MIN(fi_version(), FI_VERSION(1, 18)), NULL, NULL, 0, hints, &offers);
    fi_freeinfo(hints);
    return offers;
}

// What an offer is.

// The kernel's name for it.
static const char *device_of(const struct fi_info *offer) {
    const struct fi_device_attr *device = offer->nic ? offer->nic->device_attr : NULL;
    return device && device->name ? device->name : offer->domain_attr->name ?: "";
}

static bool exists(const char *class, const char *device, const char *file) {
    WEFT_SCOPED char *path = weft_format("/sys/class/%s/%s/%s", class, device, file);
    return !access(path, F_OK);
}

// The fabric efa-direct sends at most an MTU, though its max_msg_size is the limit of RDMA. The
// fabric efa follows it for the same device. psm3's "autoselect" stands for its other offers.
static bool is_repeated(const struct fi_info *offer) {
    return !strcmp(offer->fabric_attr->name ?: "", "efa-direct") ||
           !strncmp(device_of(offer), "autoselect", strlen("autoselect"));
}

// ofi_rxd makes datagrams reliable, and does RMA, in software. psm3 also runs on the sockets of any
// interface, and verbs on the kernel's emulations, which have a parent interface.
static bool is_emulated(const struct fi_info *offer) {
    const char *provider = offer->fabric_attr->prov_name, *device = device_of(offer);
    bool on_sockets = !strcmp(provider, "psm3") && exists("net", device, "");
    return on_sockets || strstr(provider, "ofi_rxd") || exists("infiniband", device, "parent");
}

// Its place among `providers`, or -1. A layered one is named as in verbs;ofi_rxm.
static int hardware_provider_of(const struct fi_info *offer) {
    const char *name = offer->fabric_attr->prov_name;
    size_t length = strcspn(name, ";");
    for (int i = 0; i < (int)WEFT_COUNT(providers); i++)
        if (strlen(providers[i]) == length && !strncmp(name, providers[i], length))
            return is_emulated(offer) ? -1 : i;
    return -1;
}

// Older releases of libfabric give no speed for newer links, so the kernel is asked first. Its
// rates read "200 Gb/sec (4X HDR)". Zero if neither knows.
static double speed_of(const struct fi_info *offer) {
    WEFT_SCOPED char *pattern =
        weft_format("/sys/class/infiniband/%s/ports/*/rate", device_of(offer));
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    double fastest = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        WEFT_SCOPED char *text = NULL;
        double gigabits;
        if (!weft_read_text(found.gl_pathv[i], 1, &text) && weft_scan_number(text, &gigabits))
            fastest = WEFT_MAX(fastest, gigabits * 1e9);
    }
    globfree(&found);
    const struct fi_link_attr *link = offer->nic ? offer->nic->link_attr : NULL;
    return fastest > 0 || !link ? fastest : (double)link->speed;
}

static bool has_ip_address(const struct fi_info *offer) {
    uint32_t format = offer->addr_format;
    return offer->src_addr &&
           (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6);
}

// Among the addresses that tcp would publish, or -1.
static int place_of(const weft_offers *offers, const struct fi_info *offer) {
    return has_ip_address(offer) ? weft_address_place(&offers->own, offer->src_addr) : -1;
}

static void add_adapter(weft_offers *offers, const struct fi_info *offer) {
    int provider = hardware_provider_of(offer);
    const struct fi_link_attr *link = offer->nic ? offer->nic->link_attr : NULL;
    if (provider < 0 || is_repeated(offer) || (link && link->state == FI_LINK_DOWN))
        return;
    weft_ofi_adapter added = {
        .offer = offer,
        .device = device_of(offer),
        .provider = provider,
        .speed = speed_of(offer),
        .is_excluded = weft_setting("WEFT_INTERFACE", NULL) && place_of(offers, offer) < 0,
        .is_ethernet = link && link->network_type && strstr(link->network_type, "Ethernet")};

    // A provider offers one adapter several times over, as for each of its addresses.
    for (size_t i = 0; i < offers->adapters.count; i++) {
        weft_ofi_adapter *known = &offers->adapters.items[i];
        if (known->provider != provider || strcmp(known->device, added.device))
            continue;
        if (known->is_excluded && !added.is_excluded)
            *known = added;
        return;
    }
    WEFT_PUSH(offers->adapters, added);
}

// Putting them in order.

// A maker's own provider that tells no speed is not to lose to verbs for that.
static void guess_missing_speeds(weft_offers *offers) {
    double fastest = 0;
    for (size_t i = 0; i < offers->adapters.count; i++)
        fastest = WEFT_MAX(fastest, offers->adapters.items[i].speed);
    for (size_t i = 0; i < offers->adapters.count; i++) {
        weft_ofi_adapter *adapter = &offers->adapters.items[i];
        if (adapter->speed == 0 && adapter->provider < FIRST_GENERAL_PROVIDER)
            adapter->speed = fastest;
    }
}

// Negative if the first is of the better kind.
static int compare_kinds(const weft_ofi_adapter *first, const weft_ofi_adapter *second) {
    if (first->is_excluded != second->is_excluded)
        return first->is_excluded - second->is_excluded;
    if (first->speed != second->speed)
        return first->speed > second->speed ? -1 : 1;
    if (first->provider != second->provider)
        return first->provider - second->provider;
    return first->is_ethernet - second->is_ethernet;
}

static int compare_adapters(const void *left, const void *right) {
    const weft_ofi_adapter *first = left, *second = right;
    return compare_kinds(first, second) ?: strverscmp(first->device, second->device);
}

int weft_offers_list(weft_offers *offers) {
    *offers = (weft_offers){0};
    WEFT_TRY(weft_address_list(&offers->own));
    offers->all = ask_libfabric();
    for (const struct fi_info *offer = offers->all; offer; offer = offer->next)
        add_adapter(offers, offer);
    guess_missing_speeds(offers);
    if (offers->adapters.count)
        qsort(offers->adapters.items, offers->adapters.count, sizeof(weft_ofi_adapter),
              compare_adapters);
    return WEFT_OK;
}

void weft_offers_free(weft_offers *offers) {
    fi_freeinfo(offers->all);
    free(offers->adapters.items);
    *offers = (weft_offers){0};
}

int weft_offers_count_devices(const weft_offers *offers) {
    const weft_ofi_adapter *adapters = offers->adapters.items;
    int count = 0;
    for (size_t i = 0; i < offers->adapters.count; i++) {
        size_t first = 0;
        while (strcmp(adapters[first].device, adapters[i].device))
            first++;
        count += first == i;
    }
    return count;
}

void weft_offers_name(const weft_ofi_adapter *adapter, char name[WEFT_ADAPTER_NAME]) {
    snprintf(name, WEFT_ADAPTER_NAME, "%s %s", adapter->offer->fabric_attr->prov_name,
             adapter->device);
}

// Choosing. A rail is one of the adapters of the best kind.

enum { MOST_RAILS = 64 };

// The processors of the adapter's NUMA node; none if the kernel does not say.
static void read_local_processors(const weft_ofi_adapter *adapter, weft_processors *local) {
    const struct fi_bus_attr *bus = adapter->offer->nic ? adapter->offer->nic->bus_attr : NULL;
    WEFT_SCOPED char *path = NULL;
    if (bus && bus->bus_type == FI_BUS_PCI) {
        const struct fi_pci_attr *pci = &bus->attr.pci;
        path = weft_format("/sys/bus/pci/devices/%04x:%02x:%02x.%x/local_cpulist", pci->domain_id,
                           pci->bus_id, pci->device_id, pci->function_id);
    } else {
        path = weft_format("/sys/class/infiniband/%s/device/local_cpulist", adapter->device);
    }
    WEFT_SCOPED char *list = NULL;
    if (weft_read_text(path, 1, &list))
        return;
    list[strcspn(list, "\n")] = 0;
    weft_processors_read(list, local);
}

// A bit for each rail that is local to a processor which the process may use; or for every rail,
// if none is.
static uint64_t rails_near(pid_t process, const weft_processors *local, int rails) {
    weft_processors allowed = {0}, common;
    sched_getaffinity(process, sizeof allowed, allowed.sets);
    uint64_t near = 0;
    for (int rail = 0; rail < rails; rail++) {
        CPU_AND_S(sizeof common, common.sets, allowed.sets, local[rail].sets);
        if (CPU_COUNT_S(sizeof common, common.sets))
            near |= (uint64_t)1 << rail;
    }
    return near ?: UINT64_MAX >> (MOST_RAILS - rails);
}

// The ranks of a host that have the same rails near them take those in turn.
static int choose_rail(const weft_ofi_adapter *adapters, int rails) {
    WEFT_SCOPED weft_processors *local = WEFT_NEW(weft_processors, rails);
    for (int rail = 0; rail < rails; rail++)
        read_local_processors(&adapters[rail], &local[rail]);
    uint64_t near = rails_near(getpid(), local, rails);
    int turn = 0;
    for (int member = 0; member < weft_host.ranks; member++) {
        const weft_mailbox *other = weft_host_mailbox((uint32_t)member);
        if (other->rank < weft_self.boot.rank && rails_near(other->pid, local, rails) == near)
            turn++;
    }
    for (turn %= __builtin_popcountll(near); turn > 0; turn--)
        near &= near - 1;
    return __builtin_ctzll(near);
}

// The adapter of that name, or else the best with its provider.
static const struct fi_info *find_like(const weft_offers *offers, const char *wanted) {
    const struct fi_info *like = NULL;
    for (size_t i = 0; i < offers->adapters.count; i++) {
        const weft_ofi_adapter *adapter = &offers->adapters.items[i];
        char name[WEFT_ADAPTER_NAME];
        weft_offers_name(adapter, name);
        if (!strcmp(name, wanted))
            return adapter->offer;
        if (!like && !strncmp(name, wanted, strcspn(wanted, " ") + 1))
            like = adapter->offer;
    }
    return like;
}

const struct fi_info *weft_offers_hardware(const weft_offers *offers, const char *wanted) {
    if (wanted)
        return find_like(offers, wanted);
    const weft_ofi_adapter *adapters = offers->adapters.items;
    int count = (int)WEFT_MIN(offers->adapters.count, (size_t)MOST_RAILS), rails = 0;
    while (rails < count && !compare_kinds(adapters, &adapters[rails]))
        rails++;
    if (!rails)
        return NULL;
    bool spreads = rails > 1 && weft_adapters_may_differ();
    return adapters[spreads ? choose_rail(adapters, rails) : 0].offer;
}

// Lower is better; negative if it cannot serve. libfabric offers a software provider once for each
// interface, and a rank takes the one that tcp would publish first. Any other, such as shm, may be
// good for one machine alone.
static int demerit(const weft_offers *offers, const struct fi_info *offer) {
    if (has_ip_address(offer))
        return place_of(offers, offer);
    bool reaches = !offers->own.count || is_emulated(offer);
    return reaches && !is_repeated(offer) ? WEFT_ADDRESS_CHOICES : -1;
}

const struct fi_info *weft_offers_software(const weft_offers *offers) {
    const struct fi_info *best = NULL;
    for (const struct fi_info *offer = offers->all; offer; offer = offer->next) {
        int own = demerit(offers, offer);
        if (own >= 0 && (!best || own < demerit(offers, best)))
            best = offer;
    }
    return best;
}
