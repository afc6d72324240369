from .attention import Attention as Attention
from .cross_modal import CrossModalAttention as CrossModalAttention
from .histogram import LikelihoodHistogram as LikelihoodHistogram
from .instance_scorer import InstanceScorer as InstanceScorer
from .neural import NeuralAggregator as NeuralAggregator
from .summary import SummaryStats as SummaryStats
from .tfidf import TfidfWords as TfidfWords
from .transformer import TransformerCLS as TransformerCLS
