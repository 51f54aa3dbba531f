from . import datasets as datasets
from . import paper as paper
from . import study as study
from ._cases.classifier import KDMLClassifier as KDMLClassifier
from ._cases.evaluate.evaluation import evaluate as evaluate
from ._cases.regressor import KDMLRegressor as KDMLRegressor
from ._io.read import read_table as read_table
from ._learners.energy import EnergyClassifier as EnergyClassifier
from ._learners.features import DensityFeatures as DensityFeatures
from ._learners.itml import ITML as ITML
from ._learners.kdml import KDML as KDML
from ._learners.lmnn import LMNN as LMNN
from ._learners.multi_metric import MultiMetricLMNN as MultiMetricLMNN
from ._storage.loading import load as load
from .exceptions import TableWarning as TableWarning

__version__: str
