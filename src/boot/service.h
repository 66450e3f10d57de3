// Service names, by which the jobs of one user find each other's ports.
//
// Each is a file in a private folder, which hosts share if they share the user's home. Its
// publisher keeps it locked, so that one which a killed job has left is recognised and removed.
#pragma once

#include "base/error.h"

// Several jobs may publish one name, but each only once.
int weft_service_publish(uint64_t job, const char *service, const char *port);
int weft_service_unpublish(uint64_t job, const char *service, const char *port);

// Of the jobs that have published the name, takes the one for which `nearness` is greatest. It is
// zero for a job that is not known to be running.
int weft_service_look_up(const char *service, int (*nearness)(uint64_t job), char *port,
                         size_t room);

// Unpublishes all that this process has published.
void weft_services_withdraw(void);
