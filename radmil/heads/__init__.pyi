from .cox import Cox as Cox
from .ensemble import Ensemble as Ensemble
from .mil_classifier import MILClassifier as MILClassifier
from .mil_regressor import MILRegressor as MILRegressor
from .mil_survival import MILSurvival as MILSurvival
from .nomogram import Nomogram as Nomogram
from .tuned import TunedClassifier as TunedClassifier
