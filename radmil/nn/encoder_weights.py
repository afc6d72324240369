"""Finding an encoder's weights, and loading all of them or none."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from radmil.core.errors import InputError, needs_extra
from radmil.core.patients import name_some
from radmil.nn.encoder import Encoder

_HUB_FILES = ("model.safetensors", "pytorch_model.bin")


def weights_file(encoder: Encoder) -> Path | None:
    """The file of weights, downloaded once if need be. None for random or a module's own."""
    if encoder.weights == "random":
        return None
    if encoder.weights is not None:
        path = Path(encoder.weights).expanduser()
        if not path.is_file():
            raise InputError(
                f"The weights file '{path}' of the encoder {encoder.name} does not exist. "
                "Give the path of a state dict, or leave out weights= to use the publisher's."
            )
        return path
    if not isinstance(encoder.architecture, str):
        return None
    if encoder.source is None:
        raise InputError(
            f"No weights are published for the encoder {encoder.name}. "
            'Give a file with weights=, or ask for weights="random".'
        )
    with needs_extra("deep"):
        import huggingface_hub  # noqa: F401
    is_url = "://" in encoder.source
    try:
        return _from_url(encoder.source) if is_url else _from_hub(encoder.source)
    except Exception as error:  # each HTTP library has errors of its own
        repository = "/".join(encoder.source.split("/")[:2])
        page = encoder.source if is_url else f"https://huggingface.co/{repository}"
        gated = " If they are gated, request access on that page, then run `hf auth login`."
        raise InputError(
            f"The weights of the encoder {encoder.name} could not be downloaded from {page} "
            f"({type(error).__name__}).{'' if is_url else gated} Without internet access, download "
            "them elsewhere and name the file: encoder={name: {'weights': 'path/to/file'}}."
        ) from error


def load_weights_into(backbone: Any, path: Path, classifier: tuple[str, ...]) -> None:
    """Load a state dict that fills every layer. Only a `classifier` may be left over."""
    import timm

    try:
        state = timm.models.load_state_dict(str(path), weights_only=True)
        # timm's model files each know how to read their architecture's original checkpoints.
        home = sys.modules.get(type(backbone).__module__)
        if convert := getattr(home, "checkpoint_filter_fn", None):
            state = convert(state, backbone)
        missing, spare = backbone.load_state_dict(state, strict=False)
    except Exception as error:
        raise InputError(
            f"'{path}' is not a state dict for this encoder ({str(error).strip()[:300]}). "
            "Give a .safetensors file, or one written by torch.save(module.state_dict(), …)."
        ) from error
    spare = [key for key in spare if key.rpartition(".")[0] not in classifier]
    if missing or spare:
        raise InputError(
            f"The weights in '{path}' are for another architecture. Missing: "
            f"{name_some(missing, 3) or 'none'}. Left over: {name_some(spare, 3) or 'none'}."
        )


def _from_hub(source: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    owner, name, *file = source.split("/", 2)
    repository, files = f"{owner}/{name}", file or _HUB_FILES
    # A copy that is here already wins, so that a study's weights do not change under it.
    for candidate in files:
        if isinstance(path := try_to_load_from_cache(repository, candidate), str):
            return Path(path)
    for candidate in files[:-1]:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(repository, candidate))
    return Path(hf_hub_download(repository, files[-1]))


def _from_url(url: str) -> Path:
    from torch import hub

    path = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])  # where torchvision looks
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        digest = hub.HASH_REGEX.search(path.name)
        hub.download_url_to_file(url, str(path), digest and digest[1])
    return path
