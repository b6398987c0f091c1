/* A libnvidia-ml.so.1 that reports on the finite driver's cards, from that driver's tally. */
#include <stdlib.h>
#include <string.h>

#include "finite_tally.h"

#define EXPORT __attribute__((visibility("default")))

enum result {
    SUCCESS = 0,
    NOT_FOUND = 6,
    DRIVER_NOT_LOADED = 9,
};

struct memory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
};

EXPORT enum result nvmlInit_v2(void);
EXPORT enum result nvmlDeviceGetHandleByUUID(const char *uuid, const char **device);
EXPORT enum result nvmlDeviceGetHandleByPciBusId_v2(const char *address, const char **device);
EXPORT enum result nvmlDeviceGetMemoryInfo(const char *device, struct memory *memory);

/* A handle points at its card's digit. */
static const char digits[TALLY_DEVICES + 1] = "01234567";

enum result nvmlInit_v2(void)
{
    return getenv("FINITE_TALLY") && getenv("FINITE_TOTAL") ? SUCCESS : DRIVER_NOT_LOADED;
}

enum result nvmlDeviceGetHandleByUUID(const char *uuid, const char **device)
{
    *device = strncmp(uuid, "GPU-a", 5) == 0 && uuid[5] ? strchr(digits, uuid[5]) : NULL;
    return *device ? SUCCESS : NOT_FOUND;
}

enum result nvmlDeviceGetHandleByPciBusId_v2(const char *address, const char **device)
{
    const unsigned long bus = strtoul(address + strlen("0000:"), NULL, 16);
    *device = bus >= 1 && bus <= TALLY_DEVICES ? &digits[bus - 1] : NULL;
    return *device ? SUCCESS : NOT_FOUND;
}

enum result nvmlDeviceGetMemoryInfo(const char *device, struct memory *memory)
{
    const char *total = getenv("FINITE_TOTAL");
    struct usage usage[TALLY_DEVICES];
    tally_read(getenv("FINITE_TALLY"), usage);
    memory->total = total ? strtoull(total, NULL, 10) : 0;
    memory->used = usage[device - digits].used;
    memory->free = memory->total - memory->used;
    return SUCCESS;
}
