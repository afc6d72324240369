"""Telling which columns of a cohort name files, and where those files are."""

# os.path, unlike Path, is quick and copes with text that cannot be a file name.
# ruff: noqa: PTH110, PTH111, PTH118

import os
import re
from collections.abc import Iterable
from pathlib import Path

_IMAGE_SUFFIX = re.compile(
    r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|hdr|img|img\.gz|mgz|mnc|dcm|ima|svs|ndpi|mrxs|scn|vms|vmu"
    r"|bif|svslide|czi|lif|nd2|tiff?|btf|qptiff|png|jpe?g|bmp|h5|hdf5|pt|pth|npy|npz|safetensors"
    r"|parquet|csv|tsv|geojson)\Z",
    re.IGNORECASE,
)
_ROOTED = re.compile(r"(\.\.?|~|[A-Za-z]:|[\\/])?[\\/]\w")
_WINDOWS_DRIVE = re.compile(r"[A-Za-z]:/")
_PROBES = 200


def has_image_suffix(text: str) -> bool:
    return _IMAGE_SUFFIX.search(text) is not None


class PathFinder:
    """Reads paths as the table's author meant them: from the table's folder, on any system."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def are_paths(self, texts: list[str]) -> bool:
        """Whether a column's filled cells name files or folders."""
        distinct = list(dict.fromkeys(texts))
        if 2 * sum(map(_is_spelt_as_path, distinct)) >= len(distinct) > 0:
            return True
        probes = distinct[:: len(distinct) // _PROBES + 1]
        # Folders are often named after classes or sites, so bare names must differ by patient.
        if len(distinct) < len(texts):
            probes = [text for text in probes if re.search(r"\w[\\/]\w", text)]
        return any(os.path.exists(self._find(text)) for text in probes)

    def paths_in(self, texts: Iterable[str]) -> list[str]:
        """The absolute paths in the texts, each of which may list several between ';' or '|'."""
        paths: list[str] = []
        for text in texts:
            parts = [part.strip() for part in re.split("[;|\n]", text) if part.strip()]
            if len(parts) > 1 and os.path.exists(self._find(text)):
                parts = [text]
            paths += map(self._find, parts)
        return paths

    def _find(self, text: str) -> str:
        text = text.strip('"').replace("\\", "/")  # Windows' "Copy as path" adds the quotes
        if _WINDOWS_DRIVE.match(text):
            return text
        path = os.path.join(self.folder, os.path.expanduser(text))
        if not os.path.exists(path):
            path = str(self._in_any_case(Path(path)))
        # After a link, '..' leads elsewhere than the text suggests.
        return os.path.realpath(path) if "/../" in path else os.path.normpath(path)

    def _in_any_case(self, path: Path) -> Path:
        """The one file that differs in letter case alone, since Windows and macOS find it too."""
        found = Path(path.anchor)
        for part in path.parts[1:]:
            names = self._listing(found).get(part.casefold(), [])
            found /= names[0] if len(names) == 1 else part
        return found if os.path.exists(found) else path

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, {})
            try:
                for entry in folder.iterdir():
                    listing.setdefault(entry.name.casefold(), []).append(entry.name)
            except (OSError, ValueError):
                pass  # whoever opens the file reports that it is missing
        return self._listings[folder]


def _is_spelt_as_path(text: str) -> bool:
    return has_image_suffix(text.strip('"')) or _ROOTED.match(text) is not None
