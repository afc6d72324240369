"""From whatever names an encoder to its full description, and to its part of a cache key."""

import hashlib
from collections.abc import Mapping
from typing import Any

from radmil.core.code_identity import code_identity
from radmil.core.errors import InputError, PluginError, did_you_mean, needs_extra
from radmil.core.fingerprint import file_digest, fingerprint
from radmil.core.plugin_params import resolve_plugin
from radmil.core.registry import list_plugins
from radmil.nn.encoder import IMAGENET_MEAN, IMAGENET_STD, Encoder
from radmil.nn.encoder_weights import weights_file

# Describing a timm model means building it, which takes seconds for a large one.
_described: dict[str, Encoder] = {}


def resolve_encoder(value: Any) -> Encoder:
    """The full description of an encoder, with its input size, normalisation and width.

    `value` is a plugin's or a timm model's name, `{name: {parameters}}`, a torch module or an
    `Encoder`.
    """
    if isinstance(value, str):
        value = {value: None}
    if isinstance(value, Mapping):
        if len(value) == 1 and next(iter(value)) not in list_plugins():
            ((name, settings),) = value.items()
            value = Encoder(name).replace(**settings or {})
        else:
            value = resolve_plugin(value, "encoder")
    encoder = value if isinstance(value, Encoder) else Encoder(value)
    facts = (encoder.input_px, encoder.mean, encoder.std, encoder.width)
    if all(fact is not None for fact in facts):
        return encoder
    if not isinstance(encoder.architecture, str):
        return _completed(encoder)
    key = repr(encoder.get_params())
    if key not in _described:
        _described[key] = _completed(encoder)
    return _described[key].replace()


def encoder_identity(value: Any) -> str:
    """A digest of everything that decides an encoder's vectors, the weights' content included.

    It fetches the publisher's weights if they are not here yet, so that a failure comes before
    any patient's work.
    """
    encoder = resolve_encoder(value)
    facts = encoder.get_params(deep=False)
    del facts["source"], facts["licence"]
    if not isinstance(encoder.architecture, str):
        facts["architecture"] = _module_digest(encoder.architecture)
    if encoder.weights != "random":
        del facts["random_state"]
        file = weights_file(encoder)
        facts["weights"] = file and file_digest(file)
    return fingerprint(facts)


def _completed(encoder: Encoder) -> Encoder:
    with needs_extra("deep"):
        import timm
        import torch

    from radmil.nn.encoder_network import build_backbone, vectors_of

    if isinstance(encoder.architecture, str):
        name = encoder.architecture
        if ":" not in name and not timm.is_model(name):
            raise PluginError(
                f"There is no encoder or timm model called '{name}'. "
                + did_you_mean(name, [*list_plugins("encoder"), *timm.list_models()])
            )
    elif not isinstance(encoder.architecture, torch.nn.Module):
        raise InputError(
            f"{encoder.architecture!r} is not an encoder. Give an encoder's or a timm model's "
            f"name, or a torch module. Built in: {', '.join(list_plugins('encoder'))}."
        )
    backbone = build_backbone(encoder, load_weights=False).eval()
    card = getattr(backbone, "pretrained_cfg", {})
    source = "/".join(filter(None, (card.get("hf_hub_id"), card.get("hf_hub_filename"))))
    known = {
        "input_px": card.get("input_size", (224,))[-1],
        "mean": card.get("mean", IMAGENET_MEAN),
        "std": card.get("std", IMAGENET_STD),
        "source": source or card.get("url") or None,
        "licence": card.get("license"),
    }
    encoder = encoder.replace(**{k: v for k, v in known.items() if getattr(encoder, k) is None})
    assert encoder.input_px is not None
    probe = torch.zeros(2, 3, encoder.input_px, encoder.input_px)
    try:
        with torch.no_grad():
            return encoder.replace(width=vectors_of(backbone(probe)).shape[1])
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"The encoder {encoder.name} cannot take images of shape {tuple(probe.shape)}: "
            f"{error} Set its size with Encoder(…, input_px=)."
        ) from error


def _module_digest(module: Any) -> str:
    """Layers, their settings, their code and their tensors. Pickled tensors hash unstably."""
    import torch

    digest = hashlib.sha256(repr(module).encode())
    for layer in module.modules():
        settings = {
            name: value
            for name, value in vars(layer).items()
            if name != "training" and isinstance(value, int | float | str | tuple)
        }
        digest.update(repr(settings).encode())
    for kind in dict.fromkeys(map(type, module.modules())):
        digest.update(code_identity(kind).encode())
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.hexdigest()
