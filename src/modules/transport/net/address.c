#include "modules/transport/net/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/file.h"
#include "base/setting.h"
#include "boot/boot.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/doorbell.h"
#include "engine/peer/peer.h"
#include "modules/transport/net/net.h"

_Static_assert(sizeof(weft_addresses) <= WEFT_BOOT_VALUE, "an address must fit in the directory");

enum { IP_BITS = 128, MAPPED_BITS = 96 }; // an IPv4 address follows MAPPED_BITS fixed ones

typedef struct {
    struct in6_addr ip;
    int bits; // of its network
    bool chosen;
    long megabits;
} interface;

// This host's addresses, fastest first. They are read once.
enum { MOST_INTERFACES = 256 };
static interface interfaces[MOST_INTERFACES];
static int interface_count;
static bool has_read_interfaces;
static struct in6_addr last_worked;

static const struct in6_addr loopback = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};

static struct in6_addr mapped(struct in_addr v4) {
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.s6_addr[MAPPED_BITS / 8], &v4, sizeof v4);
    return ip;
}

static struct in6_addr ip_of(const struct sockaddr *address) {
    weft_endpoint endpoint;
    bool v4 = address->sa_family == AF_INET;
    memcpy(&endpoint, address, v4 ? sizeof endpoint.v4 : sizeof endpoint.v6);
    return v4 ? mapped(endpoint.v4.sin_addr) : endpoint.v6.sin6_addr;
}

static int common_bits(const struct in6_addr *first, const struct in6_addr *second) {
    for (int i = 0; i < IP_BITS / 8; i++) {
        unsigned difference = first->s6_addr[i] ^ second->s6_addr[i];
        if (difference)
            return 8 * i + __builtin_clz(difference << 24);
    }
    return IP_BITS;
}

static int network_bits(const struct sockaddr *netmask) {
    struct in6_addr mask = ip_of(netmask), ones;
    memset(&ones, 0xff, sizeof ones);
    if (netmask->sa_family == AF_INET)
        memset(&mask, 0xff, MAPPED_BITS / 8);
    return common_bits(&mask, &ones);
}

// `word` is a name that may have wildcards, an address, or a network such as 10.1.0.0/16.
static bool word_selects(char *word, const char *name, const struct in6_addr *ip) {
    if (!fnmatch(word, name, FNM_CASEFOLD))
        return true;
    const char *text = strsep(&word, "/");
    struct in_addr v4;
    struct in6_addr network;
    long bits = 0;
    if (inet_pton(AF_INET, text, &v4)) {
        network = mapped(v4);
        bits = MAPPED_BITS;
    } else if (!inet_pton(AF_INET6, text, &network)) {
        return false;
    }
    if (!word)
        return common_bits(&network, ip) == IP_BITS;
    char *rest;
    long length = strtol(word, &rest, 10);
    return rest != word && !*rest && length >= 0 && common_bits(&network, ip) - bits >= length;
}

static bool setting_selects(const char *setting, const char *name, const struct in6_addr *ip) {
    WEFT_SCOPED char *words = weft_copy_text(setting);
    for (char *rest = words; rest;)
        if (word_selects(strsep(&rest, ",; "), name, ip))
            return true;
    return false;
}

// Zero if the kernel does not know.
static long speed_of(const char *name) {
    WEFT_SCOPED char *path = weft_format("/sys/class/net/%s/speed", name);
    WEFT_SCOPED char *text = NULL;
    long megabits = weft_read_text(path, 1, &text) ? 0 : strtol(text, NULL, 10);
    return WEFT_MAX(megabits, 0);
}

static void add_interface(interface added) {
    int place = interface_count++;
    for (; place && interfaces[place - 1].megabits < added.megabits; place--)
        interfaces[place] = interfaces[place - 1];
    interfaces[place] = added;
}

static bool has_rank_on_other_machine(void) {
    for (int peer = 0; peer < WEFT_MIN(weft_self.boot.size, weft_peer_count); peer++)
        if (weft_peers[peer].locality < WEFT_HOST && !weft_peer_on_machine(peer))
            return true;
    return false;
}

// A listener outlasts the moves of other ranks, and so must be open to wherever they may go. The
// answer is kept for threads that lack the engine's lock, and so may not look at the peers.
static bool job_is_spread(void) {
    static bool is_known, is_spread;
    if (!is_known)
        is_spread = weft_job_can_move() || has_rank_on_other_machine();
    is_known = true;
    return is_spread;
}

static int read_interfaces(bool spread) {
    const char *setting = weft_setting("WEFT_INTERFACE", NULL);
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot list the network interfaces: %m");
    bool found = false;
    for (struct ifaddrs *each = all; each; each = each->ifa_next) {
        int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) || !(each->ifa_flags & IFF_UP))
            continue;
        interface added = {.ip = ip_of(each->ifa_addr), .bits = network_bits(each->ifa_netmask)};
        if (IN6_IS_ADDR_LINKLOCAL(&added.ip))
            continue;
        added.chosen = setting ? setting_selects(setting, each->ifa_name, &added.ip)
                               : each->ifa_flags & IFF_RUNNING;
        found |= added.chosen;
        if (each->ifa_flags & IFF_LOOPBACK || interface_count == MOST_INTERFACES)
            continue;
        if (added.chosen && spread)
            added.megabits = speed_of(each->ifa_name);
        add_interface(added);
    }
    freeifaddrs(all);
    has_read_interfaces = found || !setting;
    if (has_read_interfaces)
        return WEFT_OK;
    interface_count = 0;
    return weft_fail(WEFT_ERR_INPUT,
                     "WEFT_INTERFACE: host %s has no interface or address '%s'; `ip address` lists "
                     "those that it has",
                     weft_self.host, setting);
}

static int list_chosen(bool spread, weft_addresses *address) {
    if (!has_read_interfaces)
        WEFT_TRY(read_interfaces(spread));
    *address = (weft_addresses){0};
    memcpy(address->host, weft_self.host, strnlen(weft_self.host, sizeof address->host - 1));
    for (int i = 0; spread && i < interface_count; i++)
        if (interfaces[i].chosen && address->count < WEFT_ADDRESS_CHOICES)
            address->ips[address->count++] = interfaces[i].ip;
    return WEFT_OK;
}

static int bind_free_port(int type, bool spread, int *descriptor, weft_addresses *address) {
    WEFT_TRY(list_chosen(spread, address));
    weft_endpoint own = {.v6.sin6_family = AF_INET};
    for (int i = 0; i < address->count; i++)
        if (!IN6_IS_ADDR_V4MAPPED(&address->ips[i]))
            own.any.sa_family = AF_INET6;
    if (!address->count)
        own.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);

    int made = socket(own.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (own.any.sa_family == AF_INET6)
        setsockopt(made, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (type == SOCK_STREAM)
        weft_socket_tune(made, !address->count);
    socklen_t bytes = weft_endpoint_bytes(&own);
    if (made < 0 || bind(made, &own.any, bytes) || getsockname(made, &own.any, &bytes) ||
        (type == SOCK_STREAM && listen(made, SOMAXCONN))) {
        int failure = weft_fail(WEFT_ERR_SYSTEM, "cannot listen on the network: %m");
        close(made);
        return failure;
    }
    address->port = own.any.sa_family == AF_INET ? own.v4.sin_port : own.v6.sin6_port;
    *descriptor = made;
    return WEFT_OK;
}

void weft_address_forget(void) {
    has_read_interfaces = false;
    interface_count = 0;
}

int weft_address_bind(int type, int *descriptor, weft_addresses *address) {
    return bind_free_port(type, job_is_spread(), descriptor, address);
}

int weft_address_bind_wide(int *descriptor, weft_addresses *address) {
    WEFT_HOLD(&weft_net_mutex);
    return bind_free_port(SOCK_STREAM, true, descriptor, address);
}

static size_t used_bytes(const weft_addresses *address) {
    return offsetof(weft_addresses, ips) + address->count * sizeof address->ips[0];
}

int weft_address_list(weft_addresses *address) {
    WEFT_HOLD(&weft_net_mutex);
    return list_chosen(job_is_spread(), address);
}

// With their speeds, since even a job on one machine may listen for others.
void weft_address_look_ahead(void) {
    WEFT_HOLD(&weft_net_mutex);
    (void)job_is_spread();
    if (!has_read_interfaces)
        (void)read_interfaces(true);
}

struct in6_addr weft_socket_ip(int socket, bool far_end) {
    weft_endpoint end = {0};
    socklen_t bytes = sizeof end;
    int failed =
        far_end ? getpeername(socket, &end.any, &bytes) : getsockname(socket, &end.any, &bytes);
    return failed || end.any.sa_family == AF_UNIX ? in6addr_any : ip_of(&end.any);
}

int weft_address_place(const weft_addresses *own, const struct sockaddr *address) {
    struct in6_addr ip = ip_of(address);
    for (int i = 0; i < WEFT_MAX(own->count, 1); i++)
        if (common_bits(&ip, own->count ? &own->ips[i] : &loopback) == IP_BITS)
            return i;
    return -1;
}

void weft_address_write(const weft_addresses *address, void *out, size_t *bytes) {
    *bytes = used_bytes(address);
    memcpy(out, address, *bytes);
}

int weft_address_read(weft_addresses *address, const void *in, size_t bytes) {
    *address = (weft_addresses){0};
    memcpy(address, in, WEFT_MIN(bytes, sizeof *address));
    address->host[sizeof address->host - 1] = 0;
    if (bytes > sizeof *address || bytes != used_bytes(address))
        return weft_fail(WEFT_ERR_OTHER, "a peer's network address is malformed; do all hosts have "
                                         "the same version of Weft?");
    return WEFT_OK;
}

// Higher is likelier; negative if the address can only lead back to this host.
static int likelihood(const struct in6_addr *ip) {
    bool neighbour = false;
    int score = 0;
    for (int i = 0; i < interface_count; i++) {
        int bits = common_bits(ip, &interfaces[i].ip);
        if (bits == IP_BITS)
            return -1;
        if (!interfaces[i].chosen || bits < interfaces[i].bits)
            continue;
        neighbour = true;
        if (common_bits(&last_worked, &interfaces[i].ip) >= interfaces[i].bits)
            score = 2;
    }
    // A routed network, if nothing nearer has worked: its hosts usually share a long prefix.
    int wide = IN6_IS_ADDR_V4MAPPED(ip) ? MAPPED_BITS + 16 : 48;
    if (!neighbour && common_bits(ip, &last_worked) >= wide)
        score = 2;
    return score + neighbour;
}

bool weft_endpoint_is_own(const weft_endpoint *endpoint) {
    struct in6_addr ip = ip_of(&endpoint->any);
    pthread_mutex_lock(&weft_net_mutex);
    bool listed = (!has_read_interfaces && read_interfaces(true)) || likelihood(&ip) < 0;
    pthread_mutex_unlock(&weft_net_mutex);
    return listed || IN6_IS_ADDR_LOOPBACK(&ip) || IN6_IS_ADDR_LINKLOCAL(&ip) ||
           common_bits(&ip, &loopback) >= MAPPED_BITS + 8;
}

void weft_address_rank(weft_addresses *address, int peer) {
    if (weft_peer_on_machine(peer)) {
        address->ips[0] = loopback;
        address->count = 1;
        return;
    }
    weft_addresses given = *address;
    address->count = 0;
    for (int score = 3; score >= 0; score--)
        for (int i = 0; i < given.count; i++)
            if (likelihood(&given.ips[i]) == score)
                address->ips[address->count++] = given.ips[i];
}

void weft_address_worked(const struct in6_addr *ip) {
    if (common_bits(ip, &loopback) < IP_BITS)
        last_worked = *ip;
}

bool weft_address_is_loopback(const weft_addresses *ranked) {
    return common_bits(&ranked->ips[0], &loopback) == IP_BITS;
}

weft_endpoint weft_address_endpoint(const weft_addresses *address, int choice, int family) {
    const struct in6_addr *ip = &address->ips[choice];
    if (family == AF_INET6 || !IN6_IS_ADDR_V4MAPPED(ip))
        return (weft_endpoint){
            .v6 = {.sin6_family = AF_INET6, .sin6_port = address->port, .sin6_addr = *ip}};
    weft_endpoint endpoint = {.v4 = {.sin_family = AF_INET, .sin_port = address->port}};
    memcpy(&endpoint.v4.sin_addr, &ip->s6_addr[MAPPED_BITS / 8], sizeof endpoint.v4.sin_addr);
    return endpoint;
}

socklen_t weft_endpoint_bytes(const weft_endpoint *endpoint) {
    return endpoint->any.sa_family == AF_INET ? sizeof endpoint->v4 : sizeof endpoint->v6;
}

void weft_socket_tune(int socket, bool local) {
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    // Loopback has no congestion, and an algorithm that paces only slows it.
    if (local)
        setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
}

int weft_endpoint_dial(const weft_endpoint *endpoint) {
    struct in6_addr ip = ip_of(&endpoint->any);
    int made = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0)
        return -1;
    weft_socket_tune(made, common_bits(&ip, &loopback) == IP_BITS);
    if (connect(made, &endpoint->any, weft_endpoint_bytes(endpoint)) && errno != EINPROGRESS) {
        close(made);
        return -1;
    }
    return made;
}

char *weft_address_text(const weft_addresses *address, int choice) {
    char text[INET6_ADDRSTRLEN];
    const struct in6_addr *ip = &address->ips[choice];
    bool v4 = IN6_IS_ADDR_V4MAPPED(ip);
    inet_ntop(v4 ? AF_INET : AF_INET6, &ip->s6_addr[v4 ? MAPPED_BITS / 8 : 0], text, sizeof text);
    return weft_format("%s port %d", text, ntohs(address->port));
}
