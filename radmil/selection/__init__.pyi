from .chain import radiomics_selection as radiomics_selection
from .correlation import CorrelationFilter as CorrelationFilter
from .icc import ICCFilter as ICCFilter
from .lasso import LassoSelector as LassoSelector
from .mrmr import MRMR as MRMR
from .regions import RegionFilter as RegionFilter
from .standardize import Standardize as Standardize
from .univariate import UnivariateFilter as UnivariateFilter
