"""Making a worker process work as the one that sent the task would, and outliving its death."""

import functools
import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

from joblib import Parallel
from threadpoolctl import threadpool_limits

from radmil.core.cache import cache_folder
from radmil.core.errors import PluginError
from radmil.core.registry import LUGGAGE

UNSENDABLE_REMEDY = "Create objects such as SimpleITK's filters within a function"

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


class OtherCodeError(Exception):
    """A worker imported the plugin before it was edited, or has another version of it."""


@contextmanager
def naming_unsendable() -> Iterator[None]:
    """Give the cause and the remedy where joblib cannot pickle a task."""
    try:
        yield
    except pickle.PicklingError as error:
        raise PluginError(
            f"A step cannot be sent to the workers: {_last_line(error.__cause__ or error)}. "
            f"{UNSENDABLE_REMEDY}, or work with one job."
        ) from error


def surviving_crashes(tasks: list[Any], n_jobs: int | None) -> Iterator[Any]:
    """The tasks' results, in order. A patient who crashes a worker fails alone, with a text."""
    finished = 0
    while finished < len(tasks):
        try:
            workers = n_jobs if len(tasks) > 1 else 1
            with naming_unsendable():
                for result in Parallel(workers, return_as="generator")(tasks[finished:]):
                    finished += 1
                    yield result
        except OtherCodeError as error:
            warnings.warn(
                f"The workers hold other code for {error} than this process, which extracts alone "
                "instead. Restart Python, or the cluster's workers, after editing a module.",
                stacklevel=2,
            )
            n_jobs = 1
        except BrokenProcessPool as error:
            if "un-serialize" in str(error):  # no patient's fault
                raise PluginError(
                    f"The workers cannot rebuild this step: {_last_line(error.__cause__)}. Move "
                    "what it uses from the script into a module, or work with one job."
                ) from error
            try:
                (result,) = Parallel(n_jobs)([tasks[finished]])
            except BrokenProcessPool:
                result = (
                    "the process that worked on this patient died, also when alone. A damaged "
                    "file or too little memory can cause that: check the patient's files."
                )
            finished += 1
            yield result


def _last_line(remote_traceback: object) -> str:
    return str(remote_traceback).strip('"\n').rpartition("\n")[2]
