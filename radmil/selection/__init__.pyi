from .chain import radiomics_selection as radiomics_selection
from .correlation import CorrelationFilter as CorrelationFilter
from .lasso import LassoSelector as LassoSelector
from .mrmr import MRMR as MRMR
from .standardize import Standardize as Standardize
from .univariate import UnivariateFilter as UnivariateFilter
