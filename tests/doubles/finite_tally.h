/* Who holds how much of each device, in a file that all processes share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TALLY_DEVICES = 8,
    TALLY_ACCOUNTS = 128,
};

/* Bit N stands for the driver's device N. */
typedef unsigned device_set;

struct usage {
    uint64_t used;
    uint64_t peak;
    uint64_t refusals;
};

/* Charges all the devices, or none and counts a refusal. One thread at a time. */
bool tally_charge(const char *path, device_set devices, uint64_t bytes, uint64_t total);
void tally_refund(const char *path, device_set devices, uint64_t bytes);

void tally_read(const char *path, struct usage usage[TALLY_DEVICES]);

struct holder {
    int pid;
    uint64_t bytes;
};

/* The live processes that have memory on the device. Returns how many. */
unsigned tally_holders(const char *path, int device, struct holder holders[TALLY_ACCOUNTS]);
