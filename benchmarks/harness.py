"""What the benchmarks share: options, side-by-side timing, peak memory and tables."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

TABLES_VARIABLE = "RADMIL_BENCHMARK_TABLES"
_GIGABYTES_A_UNIT = (1 if sys.platform == "darwin" else 1024) / 1e9


def options(description: str | None, parts: Sequence[str] = ()) -> argparse.Namespace:
    """`quick` shrinks the work to a smoke test; `parts` are the chosen parts, or all of them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small inputs, few repeats")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), dest="parts")
    return parser.parse_args()


def real_data() -> Path:
    if not os.environ.get("RADMIL_DATA"):
        sys.exit("Set RADMIL_DATA to the folder of public test data.")
    return Path(os.environ["RADMIL_DATA"]).absolute()


def use_one_thread() -> None:
    """Hold every library that has been imported to one thread."""
    threadpool_limits(1)
    if sitk := sys.modules.get("SimpleITK"):
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(1)


def best_seconds(rivals: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each rival's best wall time. They take turns, so that noise falls on all alike."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(repeats):
        for name, run in rivals.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def peak_gigabytes(function: Callable[..., object], *args: Any) -> float:
    """The peak resident memory of a fresh process that makes the call."""
    with ProcessPoolExecutor(1, mp_context=get_context("forkserver")) as process:
        return process.submit(_call_and_measure, function, *args).result()


def _call_and_measure(function: Callable[..., object], *args: Any) -> float:
    function(*args)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _GIGABYTES_A_UNIT


def peak_gigabytes_of_command(line: Sequence[str], environment: Mapping[str, str]) -> float:
    """Run a command to its end. A small process starts it, whose memory it inherits at first."""
    starter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-S", "-c", starter, *line], env=environment)
    return int(peak) * _GIGABYTES_A_UNIT


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows as a Markdown table. The suite also collects them, unrounded."""
    if collected := os.environ.get(TABLES_VARIABLE):
        with Path(collected).open("a", encoding="utf-8") as file:
            print(json.dumps(list(rows), default=lambda value: value.tolist()), file=file)
    print(markdown(rows), end="\n\n", flush=True)


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    for row in rows:
        lines.append([_cell(v) for v in row.values()])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
