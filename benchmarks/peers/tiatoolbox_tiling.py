"""tiatoolbox's side of slides_speed. It runs in that package's own environment.

Arguments: repeats, then slides. Prints each slide's tile count and best time as JSON.
"""

import json
import sys
import time

import cv2
from tiatoolbox.tools.patchextraction import SlidingWindowPatchExtractor


def count_tiles(path: str) -> int:
    """Tiles chosen by its tissue mask. It is spared the Canny rule."""
    tiles = SlidingWindowPatchExtractor(
        path,
        patch_size=224,
        input_mask="otsu",
        resolution=256 / 224,
        units="mpp",
        within_bound=True,
    )
    return sum(1 for _ in tiles)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    results = {}
    for path in sys.argv[2:]:
        seconds = []
        for _ in range(int(sys.argv[1])):
            start = time.perf_counter()
            count = count_tiles(path)
            seconds.append(time.perf_counter() - start)
        results[path] = count, min(seconds)
    print(json.dumps(results))
