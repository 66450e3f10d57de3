#pragma once

// The bytes that this process has received over the TCP connections that it has open. They show
// whether an MPI that was told to use nothing but TCP did so.
double tcp_bytes_received(void);
