"""Making a worker process work as the one that sent the task would."""

import functools
import inspect
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from radmil.core.cache import cache_folder
from radmil.core.registry import LUGGAGE

_INTERPRETER = uuid.uuid4().hex


def process_identity() -> tuple[str, int]:
    """Differs between any two processes, on one machine or several."""
    return _INTERPRETER, os.getpid()


def delayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `joblib.delayed`, with the caller's folder, cache and plugins, and no spare threads.

    The arguments travel inside the task. Given apart, joblib would store them on a Dask worker,
    and lose them if it dies.
    """
    return lambda *args, **kwargs: (_Task(functools.partial(function, *args, **kwargs)), (), {})


class _Task:
    def __init__(self, call: Callable[[], Any]) -> None:
        self.plugins = LUGGAGE
        self.call = call
        self.sender = process_identity()
        self.folder, self.cache = Path.cwd(), cache_folder()

    def __call__(self) -> Any:
        if self.sender != process_identity():
            os.environ["RADMIL_CACHE"] = str(self.cache)
            with suppress(OSError):  # another machine need not have it
                os.chdir(self.folder)
            limit_threads()
        elif parent_process() and "OMP_NUM_THREADS" in os.environ:
            limit_threads()  # within a worker of scikit-learn's, as in cross_val_score
        return self.call()


@functools.cache
def limit_threads() -> None:
    """Hold every library to this worker's share of the cores, which is `OMP_NUM_THREADS`.

    joblib and Dask set that variable, but SimpleITK and OpenCV do not read it.
    """
    is_set = bool(os.environ.get("OMP_NUM_THREADS"))
    threads = int(os.environ["OMP_NUM_THREADS"].partition(",")[0]) if is_set else 1
    for name in ("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[name] = str(threads)
    # LightGBM asks joblib how many cores there are.
    os.environ["LOKY_MAX_CPU_COUNT"] = str(threads)
    if sitk := sys.modules.get("SimpleITK"):
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(threads)
    if not is_set:
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
        threadpool_limits(1)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)


@contextmanager
def script_classes_kept() -> Iterator[None]:
    """Keep the methods of a script's classes while their instances come back from workers.

    cloudpickle replaces them with copies, which no longer see an edit to a helper function.
    """
    members = {
        kind: dict(vars(kind))
        for kind in list(vars(sys.modules["__main__"]).values())
        if inspect.isclass(kind) and kind.__module__ == "__main__"
    }
    try:
        yield
    finally:
        for kind, before in members.items():
            for name, member in before.items():
                if vars(kind).get(name) is not member:
                    setattr(kind, name, member)
