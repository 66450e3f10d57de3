// How much CPU time the control groups of this process allow it.
#pragma once

// In cores, or INFINITY. `membership` is the process's cgroup file, and `mounts` the folder under
// which the hierarchies are mounted. Both versions of cgroups are read, up through every ancestor.
double weft_cpu_quota(const char *membership, const char *mounts);
