"""Each extractor, aggregator, selector, head and statistic beside its fastest peer, on one thread.

Each part's module yields its cases at two sizes. Where no package does the work, the peer is a
plain script on the usual libraries, without any check of its input.
"""

import importlib
import tempfile
from pathlib import Path

from benchmarks import harness
from radmil.core.progress import show_progress

PARTS = ["extractors", "aggregators", "selectors", "heads", "statistics"]


def measure(cases, size, quick, rows):
    with tempfile.TemporaryDirectory() as folder:
        chosen = list(cases(size == "large", Path(folder)))
        for case in show_progress(chosen, size.title(), len(chosen)):
            harness.use_one_thread()
            seconds = case.seconds(quick)
            ours = seconds.pop("radmil")
            peer = min(seconds, key=seconds.get, default=None)
            row = rows.setdefault(case.work, {"work": case.work, "fastest peer": {}})
            row["fastest peer"][peer or "none"] = None
            row[f"{size}, ms"] = 1e3 * ours
            row[f"{size}, × peer"] = seconds[peer] / ours if peer else ""
            if size == "large" or quick:
                row["MB"] = case.megabytes("radmil")
                row["peer's MB"] = case.megabytes(peer) if peer else ""


if __name__ == "__main__":
    options = harness.options(__doc__, PARTS)
    for part in options.parts:
        cases, rows = importlib.import_module(f"benchmarks.components.{part}").cases, {}
        for size in ["small"] if options.quick else ["small", "large"]:
            measure(cases, size, options.quick, rows)
        named = [row | {"fastest peer": "; ".join(row["fastest peer"])} for row in rows.values()]
        harness.print_table(named)
