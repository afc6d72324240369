"""Runs pictologics on one thread. Each input line is [image, mask, rings]; it answers when done.

The work is the nearest to the `mr` preset that its pipeline offers: the same voxels, images,
regions and feature families. Its bin widths cannot start at each region's minimum, so it gets
32 bins, which is fewer than the preset gives most images.
"""

import itertools
import json
import os
import sys

os.environ["PICTOLOGICS_NUM_THREADS"] = "1"

import pictologics

FILTERS = [
    None,
    *(
        {"type": "wavelet", "wavelet": "coif1", "decomposition": "".join(band)}
        for band in itertools.product("LH", repeat=3)
    ),
    *({"type": "log", "sigma_mm": sigma} for sigma in (1.0, 2.0, 3.0)),
]
FAMILIES = ["intensity", "glcm", "glrlm", "glszm", "ngldm", "ngtdm"]


def steps_for(ring_mm, image_filter):
    steps = [
        ("normalise", {"method": "zscore", "region": "image"}),
        ("resample", {"new_spacing": (1, 1, 1), "interpolation": "cubic"}),
        ("grow_mask", ring_mm and {"from_mm": 0, "to_mm": ring_mm}),
        ("filter", image_filter),
        ("discretise", {"method": "FBN", "n_bins": 32}),
        ("extract_features", {"families": FAMILIES + ["morphology"] * (image_filter is None)}),
    ]
    return [{"step": name, "params": params} for name, params in steps if params]


for line in sys.stdin:
    image, mask, rings = json.loads(line)
    pipeline, names = pictologics.RadiomicsPipeline(), []
    for ring_mm, image_filter in itertools.product([0, *rings], FILTERS):
        names.append(f"config{len(names)}")
        pipeline.add_config(names[-1], steps_for(ring_mm, image_filter))
    results = pipeline.run(image, mask, config_names=names)
    print(sum(int(values.notna().sum()) for values in results.values()), flush=True)
