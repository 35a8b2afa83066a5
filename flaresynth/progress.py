"""Messages and progress bars, on standard error."""

import sys
from dataclasses import dataclass
from typing import NoReturn

from tqdm import tqdm


@dataclass(frozen=True)
class Progress:
    shown: bool = True

    def say(self, message: str) -> None:
        if self.shown:
            self.warn(message)

    def warn(self, message: str) -> None:
        """Shown even when progress is not."""
        tqdm.write(message, file=sys.stderr)

    def bar(self, title: str, total: int, unit: str, done: int = 0) -> "tqdm[NoReturn]":
        return tqdm(
            desc=title,
            total=total,
            initial=done,
            unit=f" {unit}",
            disable=not self.shown,
            mininterval=0.2 if sys.stderr.isatty() else 15,  # keep batch logs short
            # Tasks end in bursts, one a worker, so only the overall rate predicts the time left.
            smoothing=0,
            bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {n}/{total}{unit}, "
            "{elapsed} gone, {remaining} left{postfix}",
        )


def format_bytes(count: float) -> str:
    return tqdm.format_sizeof(count, "B").translate({ord(c): f" {c}" for c in "kMGTP"})


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
