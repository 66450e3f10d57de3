// A stopped process as a folder of files, made and read by CRIU. A message says what else there is
// to know of it: its process, its pipes, its size, and how long each of these took. CRIU is killed
// if the proxy hangs up `link`.
#pragma once

#include "boot/proxy.h"
#include "launch/proxy/link.h"

// For a shim, before it enters a namespace.
void weft_image_start(void);

// Fails, with the reason, unless this host could restore a rank.
int weft_image_check_host(int link);

// The same, more thoroughly: it also dumps a process of its own.
int weft_image_try(void);

// Leaves the process stopped. It has the message's time-out.
int weft_image_dump(weft_proxy_message *image, int link);
int weft_image_send(weft_proxy_message *image, int link, uint64_t deadline);

// Takes a WEFT_LINK_FILE or WEFT_LINK_PIECE.
int weft_image_receive(const weft_link_frame *frame);

// The process is stopped, has `pipes` in place of its old ones, and becomes the caller's child.
int weft_image_restore(weft_proxy_message *image, const int pipes[WEFT_PIPES], int link);

// Removes the files, if there are any.
void weft_image_discard(void);
