"""Aligned tiles of two multiphoton modalities."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from radmil.core.bag import Bag
from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.core.plugin_params import PluginParamsMixin
from radmil.extractors.multiphoton_base import MultiphotonExtractor
from radmil.microscopy.multiphoton import Channel, Field, positive_number, sources_in
from radmil.microscopy.multiphoton_tiles import (
    check_aligned,
    cut_tiles,
    to_sixteen_bits,
    white_level,
)
from radmil.nn.encoder_lookup import encoder_identity, resolve_encoder

_MODALITIES = ("tpef", "shg")
_LARGEST_TILE_PX = 8192


class PairedTiles(PluginParamsMixin, MultiphotonExtractor):
    """Two bags a patient, TPEF then SHG, whose row k shows the same place in both.

    The columns are named after `tpef` and `shg`, or `{column}_tpef` and `{column}_shg` when those
    are the same. A bag holds grey uint16 tiles of shape (n, out_px, out_px), or their vectors.

    Parameters
    ----------
    tpef, shg : str
        Columns with one field a patient or several, in the same order. Name one column twice if
        each file holds both modalities.
    channels : (tpef, shg) or {"tpef": …, "shg": …}, optional
        Each one's channel, by name or by number from 0. By default: the only channel, the one with
        "TPEF" or "SHG" in its name, or green and red of an RGB image.
    mpp : float or str, optional
        µm a pixel, in place of what the files say; or a column with each patient's, in which an
        empty cell leaves it to the files.
    encoder : str, mapping, Encoder or torch module, optional
        A frozen encoder that turns each tile into a vector.
    target_mpp : float
        The pixel size, in µm, to which every field is resampled.
    tile_px, out_px : int
        A tile's edge in resampled pixels, and the edge to which it is then resized.
    white : float or (tpef, shg), optional
        The grey level that becomes 65,535. By default, the top of the depth that the file
        declares, or else 255 for 8-bit files, 65,535 for deeper ones and 1 for floats.
    axes : str, optional
        The files' axes, such as "CYX" or "CTYX", where they do not say or are wrong.
    project : "mean" or "max", optional
        How a stack in depth or time becomes one image.
    device : str
        Where the encoder runs; "auto" takes a GPU if there is one.
    cache, n_jobs, on_error
        As in `Extractor`.
    """

    version = 2
    plugin_params: ClassVar[Mapping[str, str | None]] = {"encoder": "encoder"}
    runtime_params = (*MultiphotonExtractor.runtime_params, "device")

    def __init__(
        self,
        tpef: str,
        shg: str,
        channels: Sequence[Channel] | Mapping[str, Channel] | None = None,
        mpp: float | str | None = None,
        encoder: Any = None,
        *,
        target_mpp: float = 0.8303,
        tile_px: int = 512,
        out_px: int = 224,
        white: float | Sequence[float] | None = None,
        axes: str | None = None,
        project: str | None = None,
        device: str = "auto",
        cache: bool = True,
        n_jobs: int | None = None,
        on_error: str = "raise",
    ) -> None:
        self.tpef = tpef
        self.shg = shg
        self.channels = channels
        self.mpp = mpp
        self.encoder = encoder
        self.target_mpp = target_mpp
        self.tile_px = tile_px
        self.out_px = out_px
        self.white = white
        self.axes = axes
        self.project = project
        self.device = device
        self.cache = cache
        self.n_jobs = n_jobs
        self.on_error = on_error

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return self._with_mpp_column(self.tpef, self.shg)

    def cache_identity(self) -> Any:
        positive_number(self.target_mpp, "target_mpp")
        for name, edge in (("tile_px", self.tile_px), ("out_px", self.out_px)):
            if not (isinstance(edge, numbers.Integral) and 1 <= int(edge) <= _LARGEST_TILE_PX):
                raise InputError(
                    f"{name} must be a whole number from 1 to {_LARGEST_TILE_PX}, not {edge!r}."
                )
        return super().cache_identity() | {
            "channels": self._channels(),
            "white": self._given_whites(),
            "encoder": None if self.encoder is None else encoder_identity(self.encoder),
        }

    def bag_names(self) -> list[str]:
        """The names of the two bag columns, TPEF's first."""
        if self.tpef == self.shg:
            return [f"{self.tpef}_{modality}" for modality in _MODALITIES]
        return [self.tpef, self.shg]

    def extract(self, patient: pd.Series) -> dict[str, Bag]:
        tiles: tuple[list[np.ndarray], ...] = ([], [])
        places = []
        for position, pair in enumerate(self._pairs_of(patient)):
            for kept, field, white in zip(tiles, pair, self._given_whites(), strict=True):
                pixels = field.resampled(self.target_mpp).pixels
                cut, corners = cut_tiles(pixels, self.tile_px, self.out_px)
                kept.append(to_sixteen_bits(cut, white or white_level(field)))
            x_um, y_um = corners.T * float(self.target_mpp)
            places.append(pd.DataFrame({"slide": position, "x_um": x_um, "y_um": y_um}))
        coords = pd.concat(places, ignore_index=True)
        return {
            name: self._bag(np.concatenate(tiles[side]), coords, side)
            for side, name in enumerate(self.bag_names())
        }

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        for number, (tpef, shg) in enumerate(self._pairs_of(patient), start=1):
            self._note(found, self.tpef, tpef, f"{self.tpef}: TPEF, field {number}")
            self._note(found, self.shg, shg, f"{self.shg}: SHG, field {number}")

    def _bag(self, tiles: np.ndarray, coords: pd.DataFrame, side: int) -> Bag:
        info = {"tile_um": self.tile_px * self.target_mpp, "modality": _MODALITIES[side]}
        if self.encoder is None:
            return Bag(tiles, coords, info)
        from radmil.nn.encoder_frozen import frozen_encoder

        encoder = resolve_encoder(self.encoder)
        vectors = frozen_encoder(encoder, self.device)(tiles)
        return Bag(vectors, coords, info | {"encoder": encoder.name})

    def _pairs_of(self, patient: pd.Series) -> Iterator[tuple[Field, Field]]:
        tpefs, shgs = (sources_in(patient[column], column) for column in (self.tpef, self.shg))
        if len(tpefs) != len(shgs):
            raise InputError(
                f"'{self.tpef}' lists {len(tpefs)} fields but '{self.shg}' lists {len(shgs)}. "
                "Give one image of each modality for every field."
            )
        channels = self._channels()
        for first, second in zip(tpefs, shgs, strict=True):
            if first is second or (not isinstance(first, np.ndarray) and str(first) == str(second)):
                tpef, shg = self._read(first, channels, patient)
            else:
                (tpef,) = self._read(first, {"tpef": channels["tpef"]}, patient)
                (shg,) = self._read(second, {"shg": channels["shg"]}, patient)
            check_aligned(tpef, shg)
            # Within the tolerance two pixel sizes could still round to different grids.
            yield tpef, replace(shg, pixel_um=tpef.pixel_um)

    def _channels(self) -> dict[str, Channel]:
        given = (None, None) if self.channels is None else self.channels
        if isinstance(given, Mapping):
            by_name = {str(key).casefold(): channel for key, channel in given.items()}
            if by_name.keys() <= set(_MODALITIES):
                return {modality: by_name.get(modality) for modality in _MODALITIES}
        elif isinstance(given, list | tuple) and len(given) == 2:
            return dict(zip(_MODALITIES, given, strict=True))
        raise InputError(
            "channels must give TPEF's channel and then SHG's, such as (1, 0) or "
            f"{{'tpef': 'green', 'shg': 'red'}}, not {self.channels!r}."
        )

    def _given_whites(self) -> list[float | None]:
        if self.white is None:
            return [None, None]
        is_pair = isinstance(self.white, Sequence) and len(self.white) == 2
        pair: Any = self.white if is_pair else [self.white] * 2
        return [positive_number(white, "white") for white in pair]
