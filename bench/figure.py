"""A measured figure with its target, and the statistics behind it."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    digits: int = 2
    note: str = ""

    @property
    def missed(self) -> bool:
        return (self.at_most is not None and self.value > self.at_most) or (
            self.at_least is not None and self.value < self.at_least
        )

    def __str__(self) -> str:
        limits = {"<=": self.at_most, ">=": self.at_least}
        target = " ".join(
            f"{sign} {limit:.{self.digits}f}" for sign, limit in limits.items() if limit is not None
        )
        verdict = ("MISSED" if self.missed else "met") if target else ""
        value = f"{self.value:8.{self.digits}f} {self.unit:3}"
        return f"{self.name:42} {value}  {target:9} {verdict:6}  {self.note}".rstrip()


def percentile(samples: Sequence[float], percent: float) -> float:
    ordered = sorted(samples)
    position = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def interval(samples: Sequence[float], digits: int) -> str:
    """Where the true median lies, with 95% confidence, whatever the distribution."""
    reach = min(50.0, 98 / math.sqrt(len(samples)))
    low, high = percentile(samples, 50 - reach), percentile(samples, 50 + reach)
    return f"95% within {low:.{digits}f} to {high:.{digits}f}"


def interleave(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Runs each trial once a round, in random order.

    A machine's speed drifts over seconds. Short trials that are compared only within their round
    share the drift, and a median over the rounds discards those that a hiccup hit.
    """
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name in random.sample(list(trials), len(trials)):
            samples[name].append(trials[name]())
    return samples


def ratios(samples: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [sample / base for sample, base in zip(samples, baseline, strict=True)]


def differences(samples: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [sample - base for sample, base in zip(samples, baseline, strict=True)]
