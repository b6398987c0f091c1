/* The real daemon on a thread of this process, with a fresh folder for each input. */
#pragma once

#include "control/channel.h"
#include "fuzz.h"
#include "wire/page.h"

#define TOKEN_A "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define TOKEN_B "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
#define SUBMISSION(token, rest) "{\"op\":\"submit\",\"token\":\"" token "\"," rest "}"
#define EXAMPLE_DEVICE                                                                           \
    {                                                                                            \
        .id = "GPU-1", .pci = "0000:01:00.0", .name = "card", .memory = GT_GIB, .vendor = 0x10de \
    }

struct client {
    struct gt_channel channel;
    struct gt_page *page; /* NULL until it joins */
};

#define NO_CLIENT ((struct client){.channel = GT_CHANNEL_CLOSED})

void rig_begin(void);
void rig_end(void);

/* Stops the daemon, and starts a successor on the files that it left. */
void rig_restart(void);

/* Returns once the daemon has had a turn at what was sent. Starts another if it was stopped. */
void rig_settle(void);

/* Checks that every report that the daemon gives is whole. */
void rig_check_reports(void);

/* These connect first, if need be. A join comes with a new page. */
void client_send(struct client *client, uint32_t type, const void *body, size_t size);
void client_send_raw(struct client *client, const void *bytes, size_t size);
void client_close(struct client *client);
