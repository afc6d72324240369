from .base import Extractor as Extractor
from .clinical import Clinical as Clinical
from .feature_files import FeatureFiles as FeatureFiles
from .radiomics import Radiomics as Radiomics
from .slide_tiles import SlideTiles as SlideTiles
