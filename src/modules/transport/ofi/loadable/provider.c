#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "base/setting.h"
#include "engine/core/identity.h"
#include "engine/peer/key.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"
#include "modules/transport/ofi/loadable/endpoint.h"
#include "modules/transport/ofi/loadable/offers.h"

weft_ofi_provider weft_provider;

static weft_list registrations = WEFT_LIST_EMPTY(registrations);

static weft_offers offers; // as last listed
static bool has_listed;

// Providers take these from the environment alone. Unless the user has set them, they are set while
// libfabric is being opened, and no longer: other jobs that this one starts have their own size.
//
// Over verbs, ofi_rxm pins 2 MB of receive buffers for each peer, unless they share one queue. It
// sizes its completion queue by the number of peers, and adapters refuse one for many more than
// MOST_PEERS. Weft never has that many operations under way. FEWEST_PEERS is libfabric's default,
// on which others in this process may count.
enum { FEWEST_PEERS = 256, MOST_PEERS = 16384 };
static const char SHARED_QUEUE[] = "FI_OFI_RXM_USE_SRX", PEERS[] = "FI_UNIVERSE_SIZE";

// Gives the name if it has set the variable, for withdraw_setting.
static const char *suggest_setting(const char *name, int value) {
    if (getenv(name))
        return NULL;
    WEFT_SCOPED char *text = weft_format("%d", value);
    setenv(name, text, true);
    return name;
}

static void withdraw_setting(const char *const *name) {
    if (*name)
        unsetenv(*name);
}

#define SUGGESTION WEFT_FREED_BY(withdraw_setting) __attribute__((unused)) const char *

static const char *suggest_peers(void) {
    int peers = WEFT_MAX(weft_self.boot.size, FEWEST_PEERS);
    return suggest_setting(PEERS, WEFT_MIN(peers, MOST_PEERS));
}

static int list_offers(void) {
    weft_offers_free(&offers);
    has_listed = true;
    return weft_offers_list(&offers);
}

int weft_provider_adapters(void) {
    if (!has_listed) {
        SUGGESTION peers = suggest_peers(); // libfabric reads it at its first call
        (void)list_offers();
    }
    return weft_offers_count_devices(&offers);
}

int weft_provider_choices(void) {
    return (int)offers.adapters.count;
}

bool weft_provider_name_choice(int choice, char name[WEFT_ADAPTER_NAME]) {
    if (choice >= weft_provider_choices())
        return false;
    weft_offers_name(&offers.adapters.items[choice], name);
    return true;
}

static int fail_without_hardware(void) {
    const char *narrowed = weft_setting("FI_PROVIDER", NULL);
    if (narrowed)
        return weft_fail(
            WEFT_ERR_SYSTEM,
            "on host %s, FI_PROVIDER is '%s', which drives none of its adapters; unset "
            "it",
            weft_self.host, narrowed);
    return weft_fail(WEFT_ERR_SYSTEM,
                     "libfabric has no provider for the adapters of host %s; see `fi_info -t "
                     "FI_EP_RDM` there: verbs needs an IP address on the adapter, and others a "
                     "libfabric that was built with them",
                     weft_self.host);
}

static int choose(bool on_trial, const char *wanted) {
    WEFT_TRY(list_offers());
    const struct fi_info *best = weft_offers_hardware(&offers, wanted);
    if (!best && on_trial)
        return fail_without_hardware();
    best = best ?: weft_offers_software(&offers);
    weft_provider.info = best ? fi_dupinfo(best) : NULL;
    if (!weft_provider.info)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "ofi: libfabric has no provider on host %s with reliable datagrams and "
                         "RMA that reaches the other ranks (FI_PROVIDER is '%s'); `fi_info` lists "
                         "those that it has",
                         weft_self.host, weft_setting("FI_PROVIDER", ""));
    weft_provider.on_trial = on_trial;
    weft_ofi_address *address = &weft_provider.address;
    address->ip_count = WEFT_MIN(offers.own.count, (uint16_t)WEFT_OFI_IPS);
    memcpy(address->ips, offers.own.ips, address->ip_count * sizeof address->ips[0]);
    memcpy(address->host, offers.own.host, sizeof address->host);
    snprintf(address->provider, sizeof address->provider, "%s", best->fabric_attr->prov_name);
    return WEFT_OK;
}

// Adapters lock the memory that they use, and which error a low limit gives depends on the driver.
static char *suggest_cure(void) {
    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) || locked.rlim_cur == RLIM_INFINITY)
        return weft_copy_text("FI_LOG_LEVEL=warn says more");
    return weft_format("`ulimit -l` is %llu there, and RDMA needs `ulimit -l unlimited`",
                       (unsigned long long)locked.rlim_cur / 1024);
}

static int check(int result, const char *what) {
    if (!result)
        return WEFT_OK;
    WEFT_SCOPED char *cure = suggest_cure();
    return weft_fail(WEFT_ERR_SYSTEM, "ofi: the provider %s cannot %s on %s of host %s: %s; %s",
                     weft_provider.address.provider, what, weft_provider.info->domain_attr->name,
                     weft_self.host, fi_strerror(-result), cure);
}

static int open_endpoint(void) {
    weft_ofi_provider *own = &weft_provider;
    struct fi_info *info = own->info;
    struct fi_av_attr vector = {.type = info->domain_attr->av_type};
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG,
                               .size = info->tx_attr->size + WEFT_OFI_RECEIVES};
    WEFT_TRY(check(fi_fabric(info->fabric_attr, &own->fabric, NULL), "open its fabric"));
    WEFT_TRY(check(fi_domain(own->fabric, info, &own->domain, NULL), "open its domain"));
    WEFT_TRY(check(fi_av_open(own->domain, &vector, &own->vector, NULL), "keep addresses"));
    WEFT_TRY(check(fi_cq_open(own->domain, &queue, &own->queue, NULL), "make a queue"));
    WEFT_TRY(check(fi_endpoint(own->domain, info, &own->endpoint, NULL), "make an endpoint"));
    WEFT_TRY(check(fi_ep_bind(own->endpoint, &own->vector->fid, 0), "bind addresses"));
    WEFT_TRY(
        check(fi_ep_bind(own->endpoint, &own->queue->fid, FI_TRANSMIT | FI_RECV), "bind a queue"));
    WEFT_TRY(check(fi_enable(own->endpoint), "enable its endpoint"));
    size_t bytes = sizeof own->address.name;
    WEFT_TRY(check(fi_getname(&own->endpoint->fid, own->address.name, &bytes), "give its name"));
    own->address_bytes = offsetof(weft_ofi_address, name) + bytes;
    return WEFT_OK;
}

static int try_to_open(bool on_trial, const char *wanted) {
    int failure = choose(on_trial, wanted) ?: open_endpoint() ?: weft_packets_start();
    if (failure)
        weft_provider_close();
    return failure;
}

// Some adapters have no shared receive queues.
int weft_provider_open(bool on_trial, const char *wanted) {
    SUGGESTION peers = suggest_peers();
    {
        SUGGESTION shared_queue = suggest_setting(SHARED_QUEUE, true);
        int failure = try_to_open(on_trial, wanted);
        if (!failure || !shared_queue)
            return failure;
    }
    return try_to_open(on_trial, wanted);
}

// Each of libfabric's objects begins with its fid.
static void close_object(void *object) {
    if (object)
        fi_close(object);
}

void weft_provider_release(weft_registration *registration) {
    close_object(registration->region);
    weft_list_remove(&registration->node);
    free(registration);
}

// cxi refuses to close an endpoint while regions are bound to it. A provider that wants the other
// order refuses here instead.
static void close_bound_regions(void) {
    weft_list_each_of (weft_registration, registration, &registrations, node)
        if (registration->region && !fi_close(&registration->region->fid))
            registration->region = NULL;
}

void weft_provider_close(void) {
    if (weft_provider.info && weft_provider.info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        close_bound_regions();
    close_object(weft_provider.endpoint); // ends all operations, so that their memory can go
    weft_list_each_of (weft_registration, registration, &registrations, node)
        weft_provider_release(registration);
    close_object(weft_provider.queue);
    close_object(weft_provider.vector);
    close_object(weft_provider.domain);
    close_object(weft_provider.fabric);
    fi_freeinfo(weft_provider.info);
    weft_provider = (weft_ofi_provider){0};
}

// Where the choice is Weft's, nobody outside the job can guess a key.
static uint64_t draw_key(size_t bytes) {
    static uint64_t drawn;
    uint64_t words[] = {(uint64_t)weft_self.boot.rank, ++drawn, 0};
    const uint8_t *secret = weft_key_find_recent(weft_key_current(), weft_self.boot.rank);
    uint64_t key = weft_net_short_tag(secret, words, sizeof words);
    return bytes < sizeof key ? key & (((uint64_t)1 << 8 * bytes) - 1) : key;
}

int weft_provider_register(weft_registration *made, const void *base, size_t bytes,
                           uint64_t access) {
    enum { KEYS_TRIED = 16 };
    const struct fi_domain_attr *domain = weft_provider.info->domain_attr;
    *made = (weft_registration){0};
    weft_list_append(&registrations, &made->node);
    bool is_needed = access & FI_REMOTE_READ || (access && domain->mr_mode & FI_MR_LOCAL);
    if (!is_needed)
        return WEFT_OK;
    struct fid_mr *region = NULL;
    int result = -FI_ENOKEY; // it is in use
    for (int tried = 0; result == -FI_ENOKEY && tried < KEYS_TRIED; tried++) {
        uint64_t key = domain->mr_mode & FI_MR_PROV_KEY ? 0 : draw_key(domain->mr_key_size);
        result = fi_mr_reg(weft_provider.domain, base, bytes, access, 0, key, 0, &region, NULL);
    }
    made->region = result ? NULL : region;
    if (!result && domain->mr_mode & FI_MR_ENDPOINT)
        result = fi_mr_bind(region, &weft_provider.endpoint->fid, 0) ?: fi_mr_enable(region);
    if (result)
        weft_provider_release(made);
    else
        made->descriptor = fi_mr_desc(region);
    return check(result, "register memory");
}
