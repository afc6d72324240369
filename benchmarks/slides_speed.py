"""Tiling, Macenko and frozen encoders beside their peers on one thread, and tiling's memory."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks import harness
from benchmarks.peers import peer_python
from tests.slide_files import bag_of, corners_of, make_large_slide, plain_tiles, write_svs

PEER = Path(__file__).parent / "peers/tiatoolbox_tiling.py"


def make_slides(folder: Path, quick: bool) -> dict[str, Path]:
    side = 3072 if quick else 20480
    main = make_large_slide(harness.real_data(), folder / "main.svs", side)
    image = tifffile.imread(
        make_large_slide(harness.real_data(), folder / "s.svs", min(side, 6144))
    )
    finer = cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return {
        f"{side:,} px, 0.5 µm/px": main,
        "unaligned: 0.499 µm/px, 240 px blocks": write_svs(folder / "u.svs", image, 0.499, 240),
        "JPEG 2000": write_svs(folder / "j.svs", image, 0.5, 256, compression=33005),
        "0.25 µm/px": write_svs(folder / "f.svs", finer, 0.25, 256),
    }


def tiling(folder: Path, quick: bool) -> None:
    python = peer_python("tiatoolbox", ["tiatoolbox==2.1.3"])
    slides, repeats = make_slides(folder, quick), 2  # the first run of each warms it up
    command = [python, PEER, str(repeats), *slides.values()]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    peer = json.loads(output.splitlines()[-1])
    cases = [(name, path, False) for name, path in slides.items()]
    rows = []
    for name, path, pyramid in [*cases, ("0.25 µm/px, pyramid=True", slides["0.25 µm/px"], True)]:
        bag = bag_of(path, pyramid=pyramid)
        seconds = harness.best_seconds({"": partial(bag_of, path, pyramid=pyramid)}, repeats)[""]
        reference, (peer_tiles, peer_seconds) = plain_tiles(path), peer[str(path)]
        tiles = dict(zip(corners_of(bag), bag.instances, strict=True))
        errors = [cv2.absdiff(tiles[at], reference[at]).mean() for at in tiles.keys() & reference]
        rows.append(
            {
                "slide": name,
                "tiles": len(bag),
                "differ from reference": len(tiles.keys() ^ reference.keys()),
                "mean pixel error": float(np.mean(errors)),
                "radmil tiles/s": len(bag) / seconds,
                "tiatoolbox tiles": peer_tiles,
                "tiatoolbox tiles/s": peer_tiles / peer_seconds,
                "ratio": len(bag) / seconds / (peer_tiles / peer_seconds),
            }
        )
    harness.print_table(rows)


def real_tiles() -> np.ndarray:
    return bag_of(harness.real_data() / "slides/CMU-1-Small-Region.svs").instances


def macenko(folder: Path, quick: bool) -> None:
    import torch
    from torchstain import normalizers

    from radmil.microscopy.macenko import fit_stains, normalise_stains

    harness.use_one_thread()
    tiles = real_tiles()
    stains, tensors = fit_stains(tiles), torch.from_numpy(tiles).permute(0, 3, 1, 2).contiguous()
    with_torch, with_numpy = map(normalizers.MacenkoNormalizer, ("torch", "numpy"))
    rivals = {
        "radmil": lambda: [normalise_stains(tile, stains) for tile in tiles],
        "torchstain, torch": lambda: [with_torch.normalize(t, stains=False) for t in tensors],
        "torchstain, NumPy": lambda: [with_numpy.normalize(t, stains=False) for t in tiles],
    }
    seconds = harness.best_seconds(rivals, 2 if quick else 10)
    harness.print_table(
        [
            {"Macenko": name, "ms a tile": 1e3 * s / len(tiles), "ratio": s / seconds["radmil"]}
            for name, s in seconds.items()
        ]
    )


def encoders(folder: Path, quick: bool) -> None:
    import torch

    from radmil.nn.encoder_frozen import frozen_encoder
    from radmil.nn.encoder_network import build_network

    harness.use_one_thread()
    tiles, rows = np.resize(real_tiles(), (4 if quick else 32, 224, 224, 3)), []
    for name in ("resnet18", "resnet50.a1_in1k"):
        network, frozen = build_network(name), frozen_encoder(name, "cpu")
        eager = torch.inference_mode()(network.backbone)
        # The plain run is spared the normalisation.
        inputs = network.prepare(torch.from_numpy(tiles)).contiguous()
        rivals = {"radmil": partial(frozen, tiles), "eager": partial(eager, inputs)}
        seconds = harness.best_seconds(rivals, 1 if quick else 3)
        rows.append(
            {
                "encoder": name,
                "radmil tiles/s": len(tiles) / seconds["radmil"],
                "eager torch tiles/s": len(tiles) / seconds["eager"],
                "ratio": seconds["eager"] / seconds["radmil"],
                "largest difference": float(np.abs(frozen(tiles) - eager(inputs).numpy()).max()),
            }
        )
    harness.print_table(rows)


def memory(folder: Path, quick: bool) -> None:
    rows = []
    for side in (3072,) if quick else (20480, 80000):
        path = make_large_slide(harness.real_data(), folder / "large.svs", side)
        rows.append({"slide px": side, "peak GB": harness.peak_gigabytes(_tile_and_drop, path)})
    harness.print_table(rows)


def _tile_and_drop(path: Path) -> None:
    harness.use_one_thread()
    bag_of(path, tile_um=250, stain="macenko")  # unaligned, so that decoded blocks are kept


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tiling, macenko, encoders, memory)}
    options = harness.options(__doc__, list(parts))
    harness.use_one_thread()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder), options.quick)
