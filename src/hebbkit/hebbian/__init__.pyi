from .classifier import HebbClassifier as HebbClassifier
from .layer import HebbianLayer as HebbianLayer
