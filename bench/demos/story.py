"""What the demos share."""

import subprocess
import textwrap

WIDTH = 100


def say(text: str) -> None:
    print(textwrap.fill(text, WIDTH), flush=True)


def heading(text: str) -> None:
    print()
    say(text)


def quote(output: str) -> None:
    print(textwrap.indent(output.rstrip(), "  "), flush=True)


def ends_within(process: "subprocess.Popen[str]", seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
