from .fiber_study import fiber_baseline as fiber_baseline
from .hibrid_study import hibrid as hibrid
from .peritumoral import peritumoral_radiomics as peritumoral_radiomics
