"""Run every benchmark that docs/benchmarks.md shows, and write the results as JSON.

A full run also rewrites that page's tables. Each part runs in a process of its own.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path
from typing import Any

from benchmarks import harness
from radmil.core.atomic import atomic_path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
SLOT = re.compile(r"(<!-- (?P<name>\w+(?:\.[\w-]+)?) -->\n).*?(<!-- end -->)", re.DOTALL)


def run_part(name: str, quick: bool) -> list[Any] | None:
    """The tables that `module` or `module.part` prints; None if it fails."""
    module, _, part = name.partition(".")
    command = [sys.executable, "-m", f"benchmarks.{module}", *["--only", part] * bool(part)]
    with tempfile.TemporaryDirectory() as folder:
        collected = Path(folder, "tables.jsonl")
        environment = os.environ | {harness.TABLES_VARIABLE: str(collected)}
        if subprocess.call(command + ["--quick"] * quick, cwd=ROOT, env=environment):
            return None
        return [json.loads(line) for line in collected.read_text("utf-8").splitlines()]


def fill_slot(name: str, tables: list[Any]) -> None:
    text = "\n\n".join(map(harness.markdown, tables))

    def filled(slot: re.Match[str]) -> str:
        return f"{slot[1]}{text}\n{slot[3]}" if slot["name"] == name else slot[0]

    write(PAGE, SLOT.sub(filled, PAGE.read_text("utf-8")))


def write(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, "utf-8")


def main() -> None:
    names = [slot["name"] for slot in SLOT.finditer(PAGE.read_text("utf-8"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"modules or parts: {', '.join(names)}")
    parser.add_argument("--quick", action="store_true", help="small inputs; the page is kept")
    parser.add_argument("--json", type=Path, default=Path("benchmark-results.json"))
    parser.add_argument("--resume", action="store_true", help="skip the parts that --json holds")
    options = parser.parse_args()
    if unknown := set(options.only) - {*names, *(name.partition(".")[0] for name in names)}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    results = json.loads(options.json.read_text("utf-8")) if options.json.exists() else {}
    machine = f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    failed = []
    for name in names:
        chosen = not options.only or {name, name.partition(".")[0]} & set(options.only)
        if not chosen or (options.resume and results.get(name, {}).get("quick") == options.quick):
            continue
        print(f"## {name}\n", flush=True)
        if (tables := run_part(name, options.quick)) is None:
            failed.append(name)
            continue
        facts = {"date": date.today().isoformat(), "machine": machine, "quick": options.quick}
        results[name] = facts | {"tables": tables}
        write(options.json, json.dumps(results, indent=1, ensure_ascii=False))
        if not options.quick:
            fill_slot(name, tables)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
