/* exchange [late]: MPI ranks that reduce for ever, or wait in a barrier for rank 0 to compute. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char *argv[])
{
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        dprintf(STDOUT_FILENO, "healthy %d\n", getpid());
    }
    for (volatile unsigned long step = 1; argc > 1 && rank == 0 && step != 0; step++) {
    }
    for (long mine = 1, sum = 1; sum > 0; mine++) {
        MPI_Allreduce(&mine, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
