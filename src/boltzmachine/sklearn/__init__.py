"""Estimators for scikit-learn. Each exposes its fitted `Machine` as `machine_`."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("the estimators need scikit-learn: pip install 'boltzmachine[sklearn]'")

from ._classifier import BoltzmannClassifier
from ._imputer import BoltzmannImputer
from ._rbm import BernoulliRBM

__all__ = ["BernoulliRBM", "BoltzmannClassifier", "BoltzmannImputer"]
