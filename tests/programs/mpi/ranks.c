/*
 * An MPI program in which one rank does something while the rest wait for it in a barrier.
 *
 *   ranks                   nothing
 *   ranks RANK pin          pins a buffer, and tries until that works, as an RDMA library might
 *   ranks RANK run COMMAND  runs a command, as a program does that compiles its kernels
 *
 * Each prints "ready RANK SIZE PID" before that, and "done RANK SUM" after it.
 */
#include <linux/capability.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static char buffer[1 << 20] __attribute__((aligned(4096)));

__attribute__((noinline)) static void pin_buffer(void)
{
    /* Root ignores the limit on locked memory for as long as it has its capabilities. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capset, &header, none);
    while (mlock(buffer, sizeof buffer) != 0) {
    }
}

int main(int argc, char *argv[])
{
    int rank = 0;
    int size = 0;
    int sum = 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* so that tests see the same under Yama */
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    dprintf(STDOUT_FILENO, "ready %d %d %d\n", rank, size, getpid());
    if (argc > 2 && strtol(argv[1], NULL, 10) == rank) {
        if (strcmp(argv[2], "pin") == 0) {
            pin_buffer();
        } else if (argc < 4 || system(argv[3]) != 0) { /* NOLINT(cert-env33-c): the point of it */
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    dprintf(STDOUT_FILENO, "done %d %d\n", rank, sum);
    return MPI_Finalize();
}
