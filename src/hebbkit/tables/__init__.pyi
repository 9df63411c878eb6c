from .coding import Coding as Coding
from .model import TableModel as TableModel
from .pictures import PictureModel as PictureModel
