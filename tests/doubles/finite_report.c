/* Prints the finite driver's tally, a line for each device: bytes used, their peak, refusals. */
#include <inttypes.h>
#include <stdio.h>

#include "finite_tally.h"

int main(int argc, char *argv[])
{
    if (argc != 2) {
        fputs("usage: finite_report TALLY\n", stderr);
        return 2;
    }
    struct usage usage[TALLY_DEVICES];
    tally_read(argv[1], usage);
    for (int i = 0; i < TALLY_DEVICES; i++) {
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", usage[i].used, usage[i].peak,
               usage[i].refusals);
    }
    return 0;
}
