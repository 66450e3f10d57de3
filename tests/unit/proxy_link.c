// Only a caller that knows the job's secret, and has dialled the proxy itself, is admitted.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "launch/proxy/link.c" // NOLINT(bugprone-suspicious-include): it is in no library

static int listen_at(const char *ip, weft_addresses *address) {
    *address = (weft_addresses){.count = 1};
    CHECK(inet_pton(AF_INET6, ip, address->ips) == 1);
    weft_endpoint own = weft_address_endpoint(address, 0, AF_UNSPEC);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, &own.any, sizeof own.v4) && !listen(listener, 1));
    CHECK(!getsockname(listener, &own.any, &(socklen_t){sizeof own}));
    address->port = own.v4.sin_port;
    return listener;
}

static int call_proxy(void) {
    weft_endpoint proxy = weft_address_endpoint(&weft_proxy_address, 0, AF_UNSPEC);
    int link = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!connect(link, &proxy.any, sizeof proxy.v4));
    return link;
}

static void pass_word(int from, int to) {
    uint8_t word[WEFT_SIPHASH_BYTES];
    CHECK(weft_read_all(from, word, sizeof word) && weft_write_all(to, word, sizeof word));
}

static void owner(void) {
    CHECK(!weft_link_dial(&weft_proxy_address, 0, &(int){0}));
}

static void another_job(void) {
    weft_self.secret[0]++;
    CHECK(weft_link_dial(&weft_proxy_address, 0, &(int){0}));
}

static void another_rank(void) {
    CHECK(weft_link_dial(&weft_proxy_address, 1, &(int){0}));
}

static void echo(void) {
    int link = call_proxy();
    pass_word(link, link);
    pass_word(link, link);
}

// The proxy's second address leads to a stranger. Nothing listens on its first at that port.
static void go_between(void) {
    weft_addresses astray;
    int listener = listen_at("::ffff:127.0.0.2", &astray);
    if (!fork()) {
        astray.ips[1] = astray.ips[0];
        astray.ips[0].s6_addr[15] = 3;
        astray.count = 2;
        weft_link_dial(&astray, 0, &(int){0});
        _exit(0);
    }
    int dialler = accept(listener, NULL, NULL), proxy = call_proxy();
    for (int word = 0; word < 2; word++) {
        pass_word(dialler, proxy);
        pass_word(proxy, dialler);
    }
    wait(NULL);
}

static bool is_admitted(int listener, void (*caller)(void)) {
    if (!fork()) {
        caller();
        _exit(0);
    }
    int link = accept(listener, NULL, NULL), status = 1;
    bool admitted = weft_link_admit(link);
    wait(&status);
    CHECK_EQ(status, 0);
    close(link);
    return admitted;
}

int main(void) {
    CHECK(!getentropy(weft_self.secret, sizeof weft_self.secret));
    int listener = listen_at("::ffff:127.0.0.1", &weft_proxy_address);
    CHECK(is_admitted(listener, owner));
    CHECK(!is_admitted(listener, another_job));
    CHECK(!is_admitted(listener, another_rank));
    CHECK(!is_admitted(listener, echo));
    CHECK(!is_admitted(listener, go_between));
    return 0;
}
