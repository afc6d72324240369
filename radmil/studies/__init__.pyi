from .fiber_study import fiber_baseline as fiber_baseline
from .hibrid_study import hibrid as hibrid
from .mpmrecnet_study import mpmrecnet as mpmrecnet
from .peritumoral import peritumoral_radiomics as peritumoral_radiomics
from .rectal import rectal_comparison as rectal_comparison
from .rectal import rectal_pni as rectal_pni
from .rectal_slices import slice_mil as slice_mil
