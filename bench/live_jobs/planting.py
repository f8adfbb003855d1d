"""What the cases have in common. The line that should be blamed ends with the comment `here`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Scene:
    rank: int
    target: int
    folder: Path
    server: str  # HOST:PORT. /mute never answers, /slow trickles, and /late answers after a moment.
    pause: int
    device: Any
    model: Any = None

    def during_pause(self) -> Iterator[int]:
        end = time.time() + self.pause
        turn = 0
        while time.time() < end:
            yield (turn := turn + 1)


Function = Callable[[Scene], None]


@dataclass
class Case:
    function: Function
    cause: str | None  # None for a healthy job
    hook: str = "step"  # or "item" in the dataset, or "start" before the ranks join
    workers: int = 0
    on_all: bool = False
    repeats: bool = False
    is_silent: bool = False
    backend: str | None = None


CASES: dict[str, Case] = {}


def case(cause: str | None, **settings: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        settings.setdefault("repeats", cause in ("input-starved", "rank-straggling"))
        CASES[function.__name__] = Case(function, cause, **settings)
        return function

    return register
