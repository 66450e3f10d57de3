// Linked into a program, this makes libfabric's tcp provider pose as the most demanding hardware
// that Weft accepts. Every buffer must be registered, bound and enabled; keys are the provider's
// and addresses virtual; messages and queues are short; contexts are overwritten; completions come
// in any order; and some calls are refused. At the end it prints how many bytes were read and
// written by RMA.
//
// POSE_OFFERS lists what it offers, as words PROVIDER,FABRIC,DEVICE,GIGABITS,FAULT. The faults:
//
//   none
//   locked    no endpoint can be made, as under a low `ulimit -l`
//   limited   only the first packets can be registered
//   unshared  it has no shared receive queues
//   refused   every send fails
//   silent    no connection is ever made
//
// POSE_VERSION is a release of libfabric to pose as, such as 2.1.
//
// Weft calls libfabric under one lock, which therefore guards this state too.
#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <string.h>

#include "check.h"

enum { LONGEST = 3000, SENDS = 8, RECEIVES = 4, ADDRESS_BITS = 48 };

typedef struct {
    struct fid_mr shown, *real;
    const char *base;
    size_t bytes;
    uint64_t access;
    bool bound, enabled;
} region;

typedef struct {
    char provider[32], fabric[32], device[32], fault[32];
    int gigabits;
} pose;

enum { MOST_POSES = 16 };
static pose poses[MOST_POSES];
static const pose *opened; // the latest
static int pose_count, slabs;
static char settings[64]; // at the latest fi_getinfo

static bool has_fault(const char *fault) {
    return !strcmp(opened->fault, fault);
}

static struct fi_info *true_offers, *true_info;
static uint64_t seed = 1;
static long regions, sends, receives, bytes_read, bytes_written;

// Each table of functions that is changed, as it was.
static struct fi_ops true_endpoint;
static struct fi_ops_fabric true_fabric;
static struct fi_ops_domain true_domain;
static struct fi_ops_mr true_mr;
static struct fi_ops_msg true_msg;
static struct fi_ops_rma true_rma;
static struct fi_ops_cq true_cq;

#define REPLACE(table, saved, ...)                                                                 \
    do {                                                                                           \
        static __typeof__(saved) changed;                                                          \
        changed = (saved) = *(table);                                                              \
        __VA_ARGS__;                                                                               \
        (table) = &changed;                                                                        \
    } while (0)

#define REAL(name) ((__typeof__(&(name)))dlsym(dlopen("libfabric.so.1", RTLD_NOW), #name))

// Layered providers make the same calls.
static bool is_weft(void *caller) {
    Dl_info object;
    return dladdr(caller, &object) && strstr(object.dli_fname, "/ofi.so");
}

static int close_region(struct fid *fid) {
    region *closed = (region *)fid;
    CHECK(!fi_close(&closed->real->fid));
    regions--;
    free(closed);
    return 0;
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    CHECK(to->fclass == FI_CLASS_EP && !flags);
    ((region *)fid)->bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    CHECK(command == FI_ENABLE && !argument && ((region *)fid)->bound);
    ((region *)fid)->enabled = true;
    return 0;
}

// A key holds the region's address, so that a reader can work out the offset that tcp wants.
static int register_region(struct fid *domain, const void *base, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **shown,
                           void *context) {
    static struct fi_ops calls = {
        .close = close_region, .bind = bind_region, .control = enable_region};
    static uint64_t made, writable;
    bool writes = access & (FI_WRITE | FI_REMOTE_WRITE); // tests count on the first few of these
    if (writes ? ++writable % 5 == 0 : !(access & FI_SEND) && !random_below(&seed, 5))
        return -FI_ENOMEM;
    if (access & FI_SEND && slabs++ >= 1 && has_fault("limited"))
        return -FI_ENOMEM;
    region *added = malloc(sizeof *added);
    key = ++made << ADDRESS_BITS | (uintptr_t)base;
    *added = (region){.shown = {.fid.ops = &calls, .mem_desc = added, .key = key},
                      .base = base,
                      .bytes = bytes,
                      .access = access};
    CHECK(!true_mr.reg(domain, base, bytes, access, offset, key, flags, &added->real, context));
    regions++;
    *shown = &added->shown;
    return 0;
}

static bool admit(const char *base, size_t bytes, const region *within, uint64_t access,
                  void *context) {
    CHECK(bytes <= LONGEST && within && within->enabled && within->access & access);
    CHECK(base >= within->base && base + bytes <= within->base + within->bytes);
    memset(context, 0xa5, sizeof(struct fi_context2));
    return random_below(&seed, 10);
}

static ssize_t count(ssize_t result, long *posted, long most) {
    *posted += !result;
    CHECK(*posted <= most);
    return result;
}

static ssize_t send_message(struct fid_ep *endpoint, const void *base, size_t bytes, void *within,
                            fi_addr_t to, void *context) {
    if (has_fault("refused"))
        return -FI_EHOSTUNREACH;
    if (!admit(base, bytes, within, FI_SEND, context) || has_fault("silent"))
        return -FI_EAGAIN;
    return count(true_msg.send(endpoint, base, bytes, NULL, to, context), &sends, SENDS);
}

static ssize_t receive_message(struct fid_ep *endpoint, void *base, size_t bytes, void *within,
                               fi_addr_t from, void *context) {
    if (!admit(base, bytes, within, FI_RECV, context))
        return -FI_EAGAIN;
    return count(true_msg.recv(endpoint, base, bytes, NULL, from, context), &receives, RECEIVES);
}

static uint64_t offset_of(uint64_t address, uint64_t key) {
    uint64_t start = key & (((uint64_t)1 << ADDRESS_BITS) - 1);
    CHECK(address >= start);
    return address - start;
}

static ssize_t write_memory(struct fid_ep *endpoint, const struct fi_msg_rma *asked,
                            uint64_t flags) {
    const struct iovec *local = asked->msg_iov;
    CHECK(flags & FI_DELIVERY_COMPLETE && asked->iov_count == 1 && asked->rma_iov_count == 1);
    if (!admit(local->iov_base, local->iov_len, *asked->desc, FI_WRITE, asked->context))
        return -FI_EAGAIN;
    struct fi_msg_rma write = *asked;
    struct fi_rma_iov remote = *asked->rma_iov;
    remote.addr = offset_of(remote.addr, remote.key);
    write.rma_iov = &remote;
    write.desc = NULL;
    ssize_t result = true_rma.writemsg(endpoint, &write, flags);
    bytes_written += result ? 0 : (long)local->iov_len;
    return count(result, &sends, SENDS);
}

static ssize_t read_memory(struct fid_ep *endpoint, void *base, size_t bytes, void *within,
                           fi_addr_t from, uint64_t address, uint64_t key, void *context) {
    if (!admit(base, bytes, within, FI_READ, context))
        return -FI_EAGAIN;
    ssize_t result =
        true_rma.read(endpoint, base, bytes, NULL, from, offset_of(address, key), key, context);
    bytes_read += result ? 0 : (long)bytes;
    return count(result, &sends, SENDS);
}

static struct fi_cq_msg_entry held[SENDS + RECEIVES];
static size_t held_count;

static ssize_t read_queue(struct fid_cq *queue, void *out, size_t room) {
    ssize_t got = 1;
    while (got > 0 && held_count < SENDS + RECEIVES)
        held_count += (got = true_cq.read(queue, &held[held_count], 1)) > 0;
    CHECK(room);
    if (!held_count)
        return got;
    struct fi_cq_msg_entry *picked = &held[random_below(&seed, held_count)];
    --*(picked->flags & FI_RECV ? &receives : &sends);
    *(struct fi_cq_msg_entry *)out = *picked;
    *picked = held[--held_count];
    return 1;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *wanted, struct fid_cq **queue,
                      void *context) {
    CHECK(!true_domain.cq_open(domain, wanted, queue, context));
    REPLACE((*queue)->ops, true_cq, changed.read = read_queue);
    return 0;
}

// As cxi demands.
static int close_endpoint(struct fid *endpoint) {
    CHECK_EQ(regions, 0);
    sends = receives = held_count = slabs = 0;
    return true_endpoint.close(endpoint);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context) {
    CHECK(info->ep_attr->max_msg_size == LONGEST);
    if (has_fault("locked"))
        return -FI_ENOMEM;
    if (has_fault("unshared") && getenv("FI_OFI_RXM_USE_SRX"))
        return -FI_ENOSYS;
    CHECK(!true_domain.endpoint(domain, true_info, endpoint, context));
    REPLACE((*endpoint)->fid.ops, true_endpoint, changed.close = close_endpoint);
    REPLACE((*endpoint)->msg, true_msg, changed.send = send_message,
            changed.recv = receive_message);
    REPLACE((*endpoint)->rma, true_rma, changed.read = read_memory,
            changed.writemsg = write_memory);
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context) {
    CHECK(info->ep_attr->max_msg_size == LONGEST);
    for (opened = poses; opened < poses + pose_count; opened++)
        if (!strcmp(opened->provider, info->fabric_attr->prov_name) &&
            !strcmp(opened->fabric, info->fabric_attr->name) &&
            !strcmp(opened->device, info->domain_attr->name))
            break;
    CHECK(opened < poses + pose_count);
    CHECK(!true_fabric.domain(fabric, true_info, domain, context));
    REPLACE((*domain)->ops, true_domain, changed.cq_open = open_queue,
            changed.endpoint = open_endpoint);
    REPLACE((*domain)->mr, true_mr, changed.reg = register_region);
    return 0;
}

int fi_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **fabric, void *context) {
    if (!is_weft(__builtin_return_address(0)))
        return REAL(fi_fabric)(wanted, fabric, context);
    CHECK(!REAL(fi_fabric)(true_info->fabric_attr, fabric, context));
    REPLACE((*fabric)->ops, true_fabric, changed.domain = open_domain);
    return 0;
}

uint32_t fi_version(void) {
    unsigned major, minor;
    const char *posed = getenv("POSE_VERSION");
    if (posed && is_weft(__builtin_return_address(0)) &&
        sscanf(posed, "%u.%u", &major, &minor) == 2)
        return FI_VERSION(major, minor);
    return REAL(fi_version)();
}

static void read_poses(void) {
    const char *words = getenv("POSE_OFFERS") ?: "verbs;ofi_rxm,IB,mock0,100,none";
    pose_count = 0;
    for (int length; pose_count < MOST_POSES; words += length, pose_count++) {
        pose *next = &poses[pose_count];
        if (sscanf(words, " %31[^,],%31[^,],%31[^,],%d,%31s%n", next->provider, next->fabric,
                   next->device, &next->gigabits, next->fault, &length) != 5)
            return;
    }
}

static void set_text(char **text, const char *value) {
    free(*text);
    *text = strdup(value);
}

// The library copies and frees an adapter's description through that description's own calls.
static int close_nic(struct fid *nic) {
    free(nic);
    return 0;
}

static int copy_nic(struct fid *nic, int command, void *copy) {
    CHECK_EQ(command, FI_DUP);
    *(void **)copy = memcpy(malloc(sizeof(struct fid_nic)), nic, sizeof(struct fid_nic));
    return 0;
}

static struct fid_nic *make_nic(const pose *posed) {
    static struct fi_ops calls = {.size = sizeof calls, .close = close_nic, .control = copy_nic};
    static struct fi_link_attr links[MOST_POSES];
    struct fi_link_attr *link = &links[posed - poses];
    link->speed = posed->gigabits * 1000000000ul;
    struct fid_nic *nic = malloc(sizeof *nic);
    *nic = (struct fid_nic){.fid = {.fclass = FI_CLASS_NIC, .ops = &calls}, .link_attr = link};
    return nic;
}

static struct fi_info *make_offer(const pose *posed, const struct fi_info *hints) {
    struct fi_info *offer = REAL(fi_dupinfo)(true_info);
    set_text(&offer->fabric_attr->prov_name, posed->provider);
    set_text(&offer->fabric_attr->name, posed->fabric);
    set_text(&offer->domain_attr->name, posed->device);
    if (offer->nic)
        fi_close(&offer->nic->fid);
    offer->nic = make_nic(posed);
    offer->mode = FI_CONTEXT2;
    offer->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    CHECK(!(offer->mode & ~hints->mode));
    CHECK(!(offer->domain_attr->mr_mode & ~hints->domain_attr->mr_mode));
    offer->ep_attr->max_msg_size = LONGEST;
    offer->tx_attr->size = SENDS;
    offer->rx_attr->size = RECEIVES;
    return offer;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **offers) {
    if (!is_weft(__builtin_return_address(0)))
        return REAL(fi_getinfo)(version, node, service, flags, hints, offers);
    snprintf(settings, sizeof settings, "api=%u.%u srx=%s universe=%s", FI_MAJOR(version),
             FI_MINOR(version), getenv("FI_OFI_RXM_USE_SRX") ?: "",
             getenv("FI_UNIVERSE_SIZE") ?: "");
    if (version > REAL(fi_version)())
        version = REAL(fi_version)();
    if (!true_offers)
        CHECK(!REAL(fi_getinfo)(version, "127.0.0.1", NULL, FI_SOURCE, hints, &true_offers));
    true_info = true_offers;
    while (strncmp(true_info->fabric_attr->prov_name, "tcp", 3) != 0)
        true_info = true_info->next;

    read_poses();
    *offers = NULL;
    for (int i = 0; i < pose_count; i++, offers = &(*offers)->next)
        *offers = make_offer(&poses[i], hints);
    return pose_count ? 0 : -FI_ENODATA;
}

__attribute__((destructor)) static void report(void) {
    CHECK_EQ(regions, 0);
    printf("read %ld\nwritten %ld\n", bytes_read, bytes_written);
    if (opened)
        printf("rank=%s provider=%s fabric=%s device=%s %s left=%s\n", getenv("PMI_RANK"),
               opened->provider, opened->fabric, opened->device, settings,
               getenv("FI_UNIVERSE_SIZE") ?: "");
}
