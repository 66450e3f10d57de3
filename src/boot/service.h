// Service names, by which the jobs of one user find each other's ports.
//
// Each is a file in a private folder, which hosts share if they share the user's home. Its
// publisher keeps it locked, so that one which a killed job has left is recognised and removed.
// Any thread may call these functions, and all of them can block.
#pragma once

#include "base/array.h"
#include "base/error.h"

// Several jobs may publish one name, but each only once.
int weft_service_publish(uint64_t job, const char *service, const char *port);
int weft_service_unpublish(uint64_t job, const char *service, const char *port);

typedef struct {
    uint64_t job;
    int preference; // zero, unless the caller raises it for a job that it knows to be running
} weft_publisher;
typedef WEFT_ARRAY(weft_publisher) weft_publishers;

// Adds the jobs that have published the name. The caller frees the array.
int weft_service_publishers(const char *service, weft_publishers *publishers);

// Gives the port of the most preferred of them that is still running.
int weft_service_look_up(const char *service, const weft_publishers *publishers, char *port,
                         size_t room);

// Unpublishes all that this process has published.
void weft_services_withdraw(void);
