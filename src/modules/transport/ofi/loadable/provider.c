#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "base/setting.h"
#include "engine/core/identity.h"
#include "engine/peer/key.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/pulse.h"
#include "modules/transport/ofi/loadable/endpoint.h"

weft_ofi_provider weft_provider;

static weft_list registrations = WEFT_LIST_EMPTY(registrations);

// Best first. The caller frees them.
static struct fi_info *list_offers(void) {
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
    fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &offers);
    fi_freeinfo(hints);
    return offers;
}

// A layered provider is named as in verbs;ofi_rxm.
static bool is_hardware(const struct fi_info *offer) {
    static const char *const names[] = {"verbs", "efa", "cxi", "opx", "psm2", "gni"};
    const char *name = offer->fabric_attr->prov_name;
    size_t length = strcspn(name, ";");
    for (size_t i = 0; i < WEFT_COUNT(names); i++)
        if (strlen(names[i]) == length && !strncmp(name, names[i], length))
            return true;
    return false;
}

// Providers offer one adapter several times over, in different ways.
int weft_provider_adapters(void) {
    struct fi_info *offers = list_offers();
    int count = 0;
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        const struct fi_info *first = offers;
        while (first != offer &&
               (!is_hardware(first) || strcmp(first->domain_attr->name, offer->domain_attr->name)))
            first = first->next;
        count += first == offer && is_hardware(offer);
    }
    fi_freeinfo(offers);
    return count;
}

// Lower is better; negative if it cannot serve. libfabric offers a software provider once for each
// interface, and a rank takes the one that tcp would publish first.
static int demerit(const struct fi_info *offer, const weft_addresses *own) {
    uint32_t format = offer->addr_format;
    bool ip = offer->src_addr &&
              (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6);
    int place = ip ? weft_address_place(own, offer->src_addr) : -1;
    if (is_hardware(offer))
        return place < 0 && weft_setting("WEFT_INTERFACE", NULL);
    if (ip)
        return place < 0 ? -1 : 2 + place;
    return own->count ? -1 : 2 + WEFT_ADDRESS_CHOICES; // such as shm, good for one machine alone
}

static int choose(void) {
    weft_addresses own;
    WEFT_TRY(weft_address_list(&own));
    struct fi_info *offers = list_offers(), *best = NULL;
    for (struct fi_info *offer = offers; offer; offer = offer->next)
        if (demerit(offer, &own) >= 0 && (!best || demerit(offer, &own) < demerit(best, &own)))
            best = offer;
    weft_provider.info = best ? fi_dupinfo(best) : NULL;
    fi_freeinfo(offers);
    if (!weft_provider.info)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "ofi: libfabric has no provider on host %s with reliable datagrams and "
                         "RMA that reaches the other ranks (FI_PROVIDER is '%s'); `fi_info` lists "
                         "those that it has",
                         weft_self.host, weft_setting("FI_PROVIDER", ""));
    weft_ofi_address *address = &weft_provider.address;
    WEFT_TRY(weft_witness_listen(&own));
    address->witness = own.witness;
    address->ip_count = WEFT_MIN(own.count, (uint16_t)WEFT_OFI_IPS);
    memcpy(address->ips, own.ips, address->ip_count * sizeof own.ips[0]);
    memcpy(address->host, own.host, sizeof address->host);
    snprintf(address->provider, sizeof address->provider, "%s",
             weft_provider.info->fabric_attr->prov_name);
    return WEFT_OK;
}

static int check(int result, const char *what) {
    if (!result)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_SYSTEM, "ofi: the provider %s cannot %s on host %s: %s",
                     weft_provider.address.provider, what, weft_self.host, fi_strerror(-result));
}

int weft_provider_open(void) {
    WEFT_TRY(choose());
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

void weft_provider_close(void) {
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
    if (!(access & FI_REMOTE_READ) && !(domain->mr_mode & FI_MR_LOCAL))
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
    return check(result, "register memory (see `ulimit -l`)");
}
