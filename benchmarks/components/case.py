"""One piece of work, done by radmil and by its peers in turn."""

import pickle
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import peer_python
from benchmarks.peers.measurement import allocated_megabytes, timed

CLINICAL_PEERS = [
    "dcurves==1.1.7",
    "feature-engine==1.9.4",
    "lifelines==0.30.3",
    "memray",
    "MLstatkit==0.1.91",
    "pingouin==0.7.0",
    "scikit-survival==0.28.0",
    "tableone==0.9.6",
]
_SECONDS_A_CASE, _FEWEST_ROUNDS, _MOST_ROUNDS = 2, 2, 30


class Outside:
    """A function of `peers/clinical_worker.py`, with arguments that any pandas can unpickle."""

    def __init__(self, function: str, *arguments: Any) -> None:
        self.call = function, arguments

    def ask(self, measure: Callable[..., Any]) -> Any:
        worker = _clinical_worker()
        pickle.dump((measure, *self.call), worker.stdin)
        worker.stdin.flush()
        return pickle.load(worker.stdout)


@cache
def _clinical_worker() -> Any:
    command = [peer_python("clinical", CLINICAL_PEERS), "-m", "benchmarks.peers.clinical_worker"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes)


Rival = Callable[[], Any] | Outside


def _ask(rival: Rival, measure: Callable[..., Any]) -> Any:
    return rival.ask(measure) if isinstance(rival, Outside) else measure(rival)


@dataclass
class Case:
    """With a `tolerance`, every peer's answer must lie that close to radmil's."""

    work: str
    ours: Callable[[], Any]
    peers: Mapping[str, Rival] = field(default_factory=dict)
    tolerance: float | None = None

    def seconds(self, quick: bool) -> dict[str, float]:
        """Each side's best time. The first round warms up, and compares the answers."""
        sides = {"radmil": self.ours, **self.peers}
        first = {name: _ask(side, timed) for name, side in sides.items()}
        for name in self.peers if self.tolerance is not None else ():
            np.testing.assert_allclose(
                *(np.asarray(first[side][1], float) for side in ("radmil", name)),
                rtol=self.tolerance,
                atol=self.tolerance,
                err_msg=f"{self.work}: {name} gives another answer",
            )
        best, spent = {name: seconds for name, (seconds, _) in first.items()}, 0.0
        for done in range(1 if quick else _MOST_ROUNDS):
            if done >= _FEWEST_ROUNDS and spent > _SECONDS_A_CASE:
                break
            for name, side in sides.items():
                # A warm peer that has lost tenfold will not win on another try.
                if not done or best[name] < max(_SECONDS_A_CASE, 10 * best["radmil"]):
                    seconds = _ask(side, timed)[0]
                    best[name], spent = min(best[name], seconds), spent + seconds
        return best

    def megabytes(self, side: str) -> float:
        return _ask(self.ours if side == "radmil" else self.peers[side], allocated_megabytes)
