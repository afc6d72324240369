"""Peers that need an environment of their own. The scripts here run in those environments."""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs


def peer_python(name: str, requirements: list[str], python: str = sys.executable) -> Path:
    """The interpreter of an environment with these packages, installed on first use."""
    root = os.environ.get("RADMIL_PEERS") or platformdirs.user_cache_path("radmil-peers")
    folder = Path(root) / name
    interpreter, finished = folder / "bin" / "python", folder / "requirements.txt"
    if not finished.exists() or finished.read_text().split() != requirements:
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *requirements], check=True)
        finished.write_text("\n".join(requirements))
    return interpreter
