"""The harness keeps the promises that other tests rely on. Nothing here runs under gputurn."""

import os

from harness import Instance

# Forks, execs and exits over and over, as the start of a daemon does once.
RELAY = 'if [ -e "$1" ]; then sh -c "$0" "$0" "$1" & else echo escaped; fi'


def test_clean_up_ends_a_process_that_is_forking_or_in_exec(tmp_path):
    baton = tmp_path / "baton"
    for _ in range(20):
        baton.touch()
        reading, writing = os.pipe()
        try:
            with Instance() as instance:
                instance.spawn("sh", "-c", RELAY, RELAY, baton, stdout=writing).wait()
        finally:
            os.close(writing)
            baton.unlink()
        with open(reading) as output:
            assert output.read() == ""
