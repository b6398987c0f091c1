"""Spinning compiler: in one MPI rank a child never ends, because its launcher closed its input."""

import shlex
import subprocess

from harness import BUILD, GPUTURN, PATIENCE, Instance

from bench.demos.story import ends_within, heading, quote, say

SIMULATION = BUILD / "tests" / "programs" / "mpi" / "ranks-mpich"
COMPILER = BUILD / "bench" / "compiler"
RANKS = 2
CLOSE_INPUT = '[ "$PMI_RANK" = 0 ] || exec <&-; exec "$@"'
LAUNCHER = ("mpiexec.mpich", "-n", RANKS, "sh", "-c", CLOSE_INPUT, "sh")
WAIT = 2


def launch(instance: Instance, *prefix: str) -> "subprocess.Popen[str]":
    command = (*LAUNCHER, *prefix, SIMULATION, 1, "run", shlex.quote(str(COMPILER)))
    process: "subprocess.Popen[str]" = instance.spawn(
        *command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
    )
    return process


def main() -> int:
    say(
        f"A simulation runs as {RANKS} ranks of MPICH. Rank 1 compiles its kernels through"
        " `sh -c`, while the other waits in a barrier. As some launchers do, this one closes"
        " standard input in every rank but 0, so that a pipe of MPI's own takes its number. The"
        " compiler is a stand-in that polls its input until that ends."
    )
    if not SIMULATION.exists():
        heading("This needs MPICH: install libmpich-dev and mpich, and delete the build folder.")
        return 1
    with Instance() as instance:
        heading("Without gputurn:")
        native = launch(instance)
        assert native.stdout
        for _ in range(RANKS):
            quote(native.stdout.readline())
        hangs = not ends_within(native, WAIT)
        quote(f"nothing more after {WAIT} s, and every rank is busy" if hangs else "it ended")
        if hangs:
            heading(f"`gputurn why --pid {native.pid}`, on mpiexec:")
            quote(instance("why", "--pid", native.pid).stdout)

    with Instance() as instance:
        heading("The same launcher, with `gputurn run` before the program:")
        managed = launch(instance, GPUTURN, "run", "--")
        quote(managed.communicate(timeout=PATIENCE)[0])
    return 0 if hangs and managed.returncode == 0 else 1
