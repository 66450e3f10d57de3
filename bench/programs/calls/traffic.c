#include "traffic.h"

#include <dirent.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

double tcp_bytes_received(void) {
    double bytes = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        struct tcp_info info = {0};
        socklen_t size = sizeof info;
        if (!getsockopt(atoi(entry->d_name), IPPROTO_TCP, TCP_INFO, &info, &size))
            bytes += (double)info.tcpi_bytes_received;
    }
    closedir(descriptors);
    return bytes;
}
