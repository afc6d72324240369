"""Telling apart the volumes in a folder: series, b-values, echoes and time points."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from radmil.core.errors import InputError
from radmil.core.patients import name_some
from radmil.io.dicom_frames import Frame


def choose_volume(frames: list[Frame], volume: int | str | None, name: str) -> list[Frame]:
    """The frames of the one volume, or of the one that `volume` names."""
    all_series = _grouped(frames, lambda frame: frame.get("SeriesInstanceUID"))
    choices = []
    for uid, series in all_series.items():
        number, title = (str(series[0].get(key) or "") for key in _SERIES_NAMES)
        for facts, part in _volumes_in(series):
            prefix = f"series {number} {title}" if len(all_series) > 1 or not facts else ""
            label = " ".join(f"{prefix} {facts}".split())
            names = {label, facts, number, title, str(uid), f"{title} {facts}"}
            if (b_value := _b_value(part[0])) is not None:
                names |= {f"b={b_value}", b_value}
            choices.append((label, {_plain(text) for text in names if text}, part))
    chosen = [part for _, names, part in choices if volume is None or _plain(volume) in names]
    if len(chosen) == 1:
        return chosen[0]
    listed = name_some((f"'{label}' ({len(part)} slices)" for label, _, part in choices), 40)
    problem = f"{len(choices)} volumes" if volume is None else f"no single volume {volume!r} among"
    raise InputError(
        f"{name} holds {problem}: {listed}. Choose one with volume=, or put its files in a folder "
        "of their own."
    )


def _volumes_in(series: list[Frame]) -> list[tuple[str, list[Frame]]]:
    slices = [frame for frame in series if "LOCALIZER" not in (frame.get("ImageType") or ())]
    volumes = [("", slices or series)]
    for title, read in _DIMENSIONS.items():
        volumes = [
            split for facts, frames in volumes for split in _split(facts, frames, title, read)
        ]
    return [split for facts, frames in volumes for split in _in_order_of_storage(facts, frames)]


def _split(
    facts: str, frames: list[Frame], title: str, read: Callable[[Frame], Any]
) -> list[tuple[str, list[Frame]]]:
    if len(set(map(_place_of, frames))) == len(frames):
        return [(facts, frames)]
    parts = _grouped(frames, read)
    # A tag that changes from slice to slice, as some scanners' counters do, is no dimension.
    places = len(set(map(_place_of, frames)))
    if len(parts) == 1 or 2 * max(map(len, parts.values())) <= places:
        return [(facts, frames)]
    return [(f"{facts} {title}={value}".strip(), part) for value, part in parts.items()]


def _in_order_of_storage(facts: str, frames: list[Frame]) -> list[tuple[str, list[Frame]]]:
    """Slices that still share a place, for no reason that the headers give."""
    seen: Counter[Hashable] = Counter()

    def repeat_of(frame: Frame) -> int:
        seen[_place_of(frame)] += 1
        return seen[_place_of(frame)]

    ordered = sorted(frames, key=lambda f: (int(f.get("InstanceNumber") or 0), f.number))
    parts = _grouped(ordered, repeat_of)
    if len(parts) == 1:
        return [(facts, frames)]
    return [(f"{facts} repeat={repeat}".strip(), part) for repeat, part in parts.items()]


def _grouped(frames: list[Frame], key: Callable[[Frame], Any]) -> dict[Any, list[Frame]]:
    groups: dict[Any, list[Frame]] = {}
    for frame in frames:
        groups.setdefault(key(frame), []).append(frame)
    return groups


def _place_of(frame: Frame) -> tuple[float, ...]:
    position = frame.numbers("ImagePositionPatient")
    return () if position is None else tuple(np.round(position, 2))


def _b_value(frame: Frame) -> str | None:
    """In s/mm², from the standard's tag or from those of Siemens, GE and Philips."""
    value, maker = frame.get("DiffusionBValue"), str(frame.get("Manufacturer")).upper()
    tag = next((tag for vendor, tag in _B_VALUE_TAGS.items() if vendor in maker), None)
    if value is None and tag and tag in frame.file:
        value = frame.file[tag].value
        if isinstance(value, bytes):  # a private tag whose type was lost in transfer
            is_float = "PHILIPS" in maker and len(value) == 4
            value = struct.unpack("<f", value)[0] if is_float else value.decode("latin-1")
    if value is None and (named := re.search(r"ep_b(\d+)", str(frame.get("SequenceName")))):
        value = named[1]
    found = re.search(r"\d+(\.\d+)?", str(value))
    return f"{float(found[0]) % 1e9:g}" if found else None  # GE may add 1e9


def _plain(text: object) -> str:
    return "".join(str(text).split()).casefold()


_SERIES_NAMES = ("SeriesNumber", "SeriesDescription")
_B_VALUE_TAGS = {"SIEMENS": 0x0019100C, "PHILIPS": 0x20011003, "GE": 0x00431039}
_DIMENSIONS: dict[str, Callable[[Frame], Any]] = {
    "b": _b_value,
    "echo": lambda frame: frame.get("EffectiveEchoTime") or frame.get("EchoTime"),
    "type": lambda frame: "/".join(frame.get("FrameType") or frame.get("ImageType") or ()),
    "time": lambda f: f.get("TemporalPositionIndex") or f.get("TemporalPositionIdentifier"),
    "acquisition": lambda frame: frame.get("AcquisitionNumber"),
}
