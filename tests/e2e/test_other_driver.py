"""The OpenCL cases again on a second real driver, so that nothing rests on a habit of PoCL's."""

import subprocess

import pytest

from opencl import LEGAL, MIB, OTHER_DRIVER
from rival import Rival
from slicing import ALWAYS, CHECK, SLICED, sliced_kernels, without_verdicts
from tenant import TOTAL, Tenant, job, native_output

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not OTHER_DRIVER, reason="./dev real fetches one if it has micromamba"),
]
ENV = {"OCL_ICD_VENDORS": OTHER_DRIVER}

# By the start of their names.
LEFT_OUT = (
    # Intel's runtime hangs, crashes or misreports these without gputurn too.
    "user-event-error",
    "failed-prerequisite",
    "callback-after-release",
    "finish-in-atexit",
    "exit-in-signal-handler",
    "fork-without-exec",
    "fork-meanwhile",
    # It has one device, and on two cores one worker; see the limits in docs/priority.md.
    "one-context-two-devices",
    "kernel-waits-for-host",
)


def cases(program):
    names = subprocess.check_output([program, "--list"], text=True).split()
    return [name for name in names if not name.startswith(LEFT_OUT)]


@pytest.fixture(autouse=True)
def daemon_sees_it(gputurn):
    gputurn.env.update(ENV)


@pytest.mark.parametrize("slicing", [{}, ALWAYS], ids=["default", "sliced"])
@pytest.mark.parametrize("case", cases(LEGAL))
def test_legal_programs_stay_legal(gputurn, case, slicing):
    expected = gputurn.native(LEGAL, case).stdout
    result = Rival(gputurn, ENV).contest(LEGAL, case, env={**ENV, **slicing})
    assert expected and (result.returncode, result.stderr, result.stdout) == (0, "", expected)


@pytest.mark.parametrize("case", cases(SLICED))
def test_the_api_behaves_as_for_a_whole_launch(gputurn, case):
    expected = gputurn.native(SLICED, case).stdout
    result = gputurn("run", "--", SLICED, case, env={**CHECK, "SLICED_RELEASES_SAMPLER": "1"})
    assert "digest" in expected and result.stdout == expected
    assert sliced_kernels(result.stderr) and not without_verdicts(result.stderr)


def test_a_sampler_released_before_the_launch_still_serves(gputurn):
    env = {"SLICED_RELEASES_SAMPLER_FIRST": "1"}
    expected = gputurn.native(SLICED, "release-everything", env=env).stdout
    result = gputurn("run", "--", SLICED, "release-everything", env={**env, **CHECK})
    assert result.stdout == expected and "arguments cannot be copied" in result.stderr


class Card:
    env = ENV


# Not "views" and "orphan", which use handles that Intel's runtime refuses natively too, nor
# "queries": it leaves sub-buffers out of CL_MEM_REFERENCE_COUNT, and an evicted buffer counts them.
@pytest.mark.parametrize(
    "case",
    "arguments many-arguments images host-access destructors native-kernel queued-work "
    "released-context".split(),
)
def test_an_evicted_program_notices_nothing(gputurn, case):
    (gputurn.dir / "gputurn.conf").write_text(f"[device *]\nmemory = {TOTAL // MIB}M\n")
    expected = native_output(gputurn, ENV, case)
    tenant = Tenant(gputurn, ENV, case)
    for (word,) in tenant:
        if word == "away":
            urgent = job(gputurn, Card, "urgent", "--priority", "urgent")
            urgent(f"alloc all {TOTAL // MIB}")
            assert gputurn.job("tenant")["gpu_memory_evicted"] > 0
        else:
            urgent.end()
    assert (tenant.output, tenant.errors) == (expected, "")
