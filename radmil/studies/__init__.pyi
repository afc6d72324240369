from .hibrid_study import hibrid as hibrid
from .peritumoral import peritumoral_radiomics as peritumoral_radiomics
