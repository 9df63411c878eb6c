from .coding import Coding as Coding
from .model import TableModel as TableModel
