from .base import Extractor as Extractor
from .clinical import Clinical as Clinical
from .feature_files import FeatureFiles as FeatureFiles
from .fiber_stats import FiberStats as FiberStats
from .paired_tiles import PairedTiles as PairedTiles
from .radiomics import Radiomics as Radiomics
from .slide_tiles import SlideTiles as SlideTiles
