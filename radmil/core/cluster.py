"""Running radmil's parallel work on a Dask cluster."""

import functools
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
from joblib import ParallelBackendBase, cpu_count, parallel_config
from joblib.parallel import BACKENDS

from radmil.core.cache import cache_folder
from radmil.core.errors import InputError, needs_extra
from radmil.core.workers import limit_threads, process_identity

# Workers may join at any time, so the queue cannot be sized by those that are there at first.
_LEAST_QUEUED = 128


@contextmanager
def cluster(scheduler: Any) -> Iterator[Any]:
    """Within the block, extraction, folds and searches run on Dask. Yields the Dask client.

    Parameters
    ----------
    scheduler : str, path, Dask cluster or Dask client
        An address such as "tcp://head:8786", or a scheduler's .json file. "gpus" starts one worker
        for each GPU of this computer, and stops them afterwards.
    """
    with needs_extra("dask"):
        import distributed

    with ExitStack() as stack:
        if isinstance(scheduler, str) and scheduler == "gpus":
            scheduler = stack.enter_context(_gpu_workers(_visible_gpus()))
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            client = stack.enter_context(_connect(scheduler))
        if not client.nthreads():
            print("Waiting for the cluster's first worker.", file=sys.stderr)
            client.wait_for_workers(1)
        _require_shared_cache(client)
        backend = _Backend(client)
        stack.callback(backend.abort_everything)
        with parallel_config(backend=backend, n_jobs=-1):
            yield client


class _Backend(ParallelBackendBase):
    """joblib's own Dask backend keeps arguments on one worker, and cannot go on without it."""

    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self._running: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        return max(sum(self._client.nthreads().values()), _LEAST_QUEUED)

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        try:
            # As bytes, so that the scheduler need not import the user's code.
            packed = cloudpickle.dumps(func)
        except Exception as error:  # joblib submits from Dask's threads, where it would be lost
            packed = cloudpickle.dumps(functools.partial(_fail, error))
        future = self._client.submit(_work, packed, process_identity(), pure=False)
        self._running.add(future)
        future.add_done_callback(functools.partial(self._finished, callback))
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:  # the name under which joblib reports the same
            raise BrokenProcessPool(str(error)) from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        running, self._running = self._running, set()
        self._client.cancel(list(running))

    def get_nested_backend(self) -> tuple[Any, int]:
        """A task keeps to its worker, which is one core's or one GPU's worth."""
        return BACKENDS["sequential"](nesting_level=1), 1

    def _finished(self, callback: Callable[[Any], None], future: Any) -> None:
        if future in self._running:
            self._running.discard(future)
            callback(future)


def _work(packed: bytes, sender: tuple[str, int]) -> Any:
    if sender != process_identity():
        limit_threads()
    return cloudpickle.loads(packed)()


def _fail(error: Exception) -> None:
    raise error


def _connect(scheduler: Any) -> Any:
    from distributed import Client

    if not isinstance(scheduler, str | os.PathLike):
        return Client(scheduler, set_as_default=False)
    place = os.fspath(scheduler)
    try:
        if not place.endswith(".json"):
            return Client(place, set_as_default=False)
        os.stat(place)  # noqa: PTH116  Dask would wait for the file for ever
        return Client(scheduler_file=place, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{place}' ({error}). Give the address that it printed, "
            "such as tcp://head:8786, its scheduler file, or 'gpus'."
        ) from None


def _require_shared_cache(client: Any) -> None:
    """Workers hand bags back as entries of the cache, so all must see the same folder."""
    folder = cache_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    probe = folder / f".shared-{uuid.uuid4().hex}"
    probe.touch()
    try:
        seen = client.run(os.path.exists, str(probe))
    finally:
        probe.unlink()
    if blind := [worker for worker, exists in seen.items() if not exists]:
        raise InputError(
            f"The worker at {blind[0]} cannot see the cache in '{folder}'. Set RADMIL_CACHE to a "
            "folder that has the same path on all machines, as the images must have."
        )


def _visible_gpus() -> list[str]:
    with needs_extra("deep"):
        import torch

    if not (count := torch.cuda.device_count()):
        raise InputError("This computer has no CUDA GPU. Leave the scheduler out.")
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return allowed.split(",")[:count] if allowed else [str(number) for number in range(count)]


@contextmanager
def _gpu_workers(gpus: list[str]) -> Iterator[Any]:
    from distributed import LocalCluster

    threads = str(max(cpu_count() // len(gpus), 1))
    shares = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    # Throw-away certificates keep this computer's other users from running code in the workers.
    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as local:
        for number, gpu in enumerate(gpus):
            env = {**shares, "CUDA_VISIBLE_DEVICES": gpu}
            options = {**local.new_spec["options"], "env": env}
            local.worker_spec[number] = {**local.new_spec, "options": options}
        local.scale(len(gpus))
        local.wait_for_workers(len(gpus))
        yield local
