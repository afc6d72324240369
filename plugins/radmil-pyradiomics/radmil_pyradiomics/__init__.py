"""The original PyRadiomics as a radmil extractor."""

import radmil

__version__ = "0.1.0"

radmil.register("extractor", "pyradiomics")("radmil_pyradiomics.extractor:PyRadiomics")
