from .adaptive_filter import AdaptiveFilter as AdaptiveFilter
from .backprop import BackpropClassifier as BackpropClassifier
from .backprop import BackpropRegressor as BackpropRegressor
from .delta import DeltaClassifier as DeltaClassifier
from .delta import DeltaRegressor as DeltaRegressor
from .descent import Descent as Descent
from .descent import gradient_descent as gradient_descent
from .perceptron import Perceptron as Perceptron
