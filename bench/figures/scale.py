"""The daemon with a thousand jobs, over a hundred thousand, and beside a client that floods it."""

import resource
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import GPUTURN, Instance, wait_until
from opencl import PUPPET, null_driver
from wire import connect, hello, reply, request

from bench.figure import Figure, interleave, percentile
from bench.figures.idle import field

CLIENTS = 1000
JOBS = 100_000
WARM_UP = 10_000
FLOOD = """
import sys, threading, pathlib, types, wire
client = wire.connect(types.SimpleNamespace(dir=pathlib.Path(sys.argv[1])))
def read():
    while client.recv(1 << 20): pass
threading.Thread(target=read).start()
client.sendall(wire.hello())
print(flush=True)
while True: client.sendall(wire.request(op="status") * 100)
"""


def status_time(instance: Instance, *options: str) -> float:
    began = time.perf_counter()
    subprocess.run(
        [GPUTURN, "status", *options], env=instance.env, stdout=subprocess.DEVNULL, check=True
    )
    return 1000 * (time.perf_counter() - began)


def many_clients() -> Iterator[Figure]:
    """Real jobs, each three processes and two connections, with memory on the device."""
    with Instance() as instance:
        instance.env.update(null_driver())
        for number in range(CLIENTS):
            job = instance.start("--name", f"job{number}", PUPPET, stderr=subprocess.DEVNULL)
            job.stdin.write("device 0\n")
            job.stdin.flush()
            job.stdout.readline()
        wait_until(lambda: len(instance.json("status")["devices"][0]["holders"]) == CLIENTS, "all")
        time.sleep(5)
        samples = interleave(
            {
                "status": lambda: status_time(instance),
                "status --json": lambda: status_time(instance, "--json"),
            },
            rounds=30,
        )
    for name, times in samples.items():
        note = f"p90 {percentile(times, 90):.0f}"
        median = statistics.median(times)
        yield Figure(f"{name}, {CLIENTS} jobs", median, "ms", at_most=50, digits=1, note=note)


def submit(instance: Instance, number: int) -> socket.socket:
    client: socket.socket = connect(instance)
    submission = request(op="submit", token=f"{number:032}", name="job", command=f"job {number}")
    client.sendall(hello() + submission)
    reply(client)
    return client


def many_jobs() -> Iterator[Figure]:
    """Through the socket, as a supervisor would, since starting processes would take minutes."""
    with Instance() as instance:
        status = Path(f"/proc/{instance.daemon_pid()}/status")
        resident = []
        for number in range(1, JOBS + 1):
            with submit(instance, number) as client:
                client.sendall(
                    request(op="started") + request(op="exited", exit_status=0, last=True)
                )
            if number in (WARM_UP, JOBS):
                instance("log", "--limit", "1")
                resident.append(field(status, "RssAnon") / 1024)
    note = f"{resident[0]:.1f} MiB after {WARM_UP}, {resident[1]:.1f} MiB after {JOBS}"
    growth = resident[1] - resident[0]
    yield Figure(f"growth of the daemon over {JOBS} jobs", growth, "MiB", at_most=1, note=note)


def round_trips(client: socket.socket) -> list[float]:
    times = []
    for _ in range(1000):
        began = time.perf_counter()
        client.sendall(request(op="ping"))
        reply(client)
        times.append(1000 * (time.perf_counter() - began))
        time.sleep(0.002)
    return times


def flood() -> Iterator[Figure]:
    with Instance() as instance:
        instance.daemon_pid()
        clients = [submit(instance, number) for number in range(20)]
        quiet = percentile(round_trips(clients[0]), 99)
        assert instance.spawn("/usr/bin/python3", "-c", FLOOD, instance.dir).stdout.readline()
        flooded = percentile(round_trips(clients[0]), 99)
    note = f"{quiet:.2f} ms without it"
    yield Figure("a reply's p99 beside a flood of status", flooded, "ms", at_most=5, note=note)


def measure() -> Iterator[Figure]:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield from many_clients()
    yield from many_jobs()
    yield from flood()
