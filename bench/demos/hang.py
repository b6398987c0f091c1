"""Silent hang: a program inherits a low limit on locked memory, and retries for ever."""

from harness import BUILD, GPUTURN, Instance

from bench.demos.story import ends_within, heading, quote, say

PROGRAM = (BUILD / "tests" / "programs" / "stuck" / "stuck", "mlock")
# The last command keeps the shell there, as the place where the limit changed.
LAUNCHER = ("bash", "-c", 'ulimit -Sl 64; "$@" 2>&1; exit', "launcher")
PATIENCE = 2


def main() -> int:
    say(
        "A program pins 1 MiB, and tries until that works, as RDMA libraries do. Its launcher has"
        " left it a soft limit of 64 KiB on locked memory, as Slurm does from a login node."
    )
    with Instance() as instance:
        heading("Without gputurn:")
        native = instance.spawn(*LAUNCHER, *PROGRAM)
        hangs = not ends_within(native, PATIENCE)
        quote(f"no result and no error after {PATIENCE} s" if hangs else native.stdout.read())
        if hangs:
            heading(f"`gputurn why --pid {native.pid}`:")
            quote(instance("why", "--pid", native.pid).stdout)

    with Instance() as instance:
        heading("The same launcher, with `gputurn run` before the program:")
        managed = instance.native(*LAUNCHER, GPUTURN, "run", "--", *PROGRAM)
        quote(managed.stdout)
    return 0 if hangs and "finished" in managed.stdout else 1
