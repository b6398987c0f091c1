"""Misplaced blame: an innocent format fails, because three earlier ones leaked."""

from harness import Instance
from leaky import FORMATS, OUT_OF_HOST_MEMORY, card, holders
from opencl import MIB

from bench.demos.story import heading, quote, say

CULPRITS = ("set_up_wallet", "test_archive", "test_volume")


def main() -> int:
    say(
        "A password cracker tests 200 formats on a card of 256 MiB. The card is a test driver over"
        " PoCL which, like some real ones, says that the host ran out when the device did."
    )
    with Instance() as instance:
        card(instance, 256 * MIB, refusal=OUT_OF_HOST_MEMORY)
        heading("Without gputurn:")
        alone = instance.native(FORMATS, status=None)
        quote(alone.stderr)

        heading("The same program under `gputurn run`:")
        errors = instance("run", FORMATS, status=None).stderr
        quote(errors)

        heading("With those three put right, under `gputurn run --leaks=fail`:")
        fixed = instance("run", "--leaks=fail", FORMATS, "fixed", status=None)
        quote(f"{fixed.stdout}{fixed.stderr}exit status {fixed.returncode}")

    named = all(f"at {name} " in text for name, text in zip(CULPRITS, holders(errors), strict=True))
    return 0 if alone.returncode != 0 and named and fixed.returncode == 0 else 1
