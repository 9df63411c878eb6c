from .model_file import ModelFileError as ModelFileError
from .model_file import load as load
from .model_file import save as save
from .quadratic import read_gset as read_gset
from .quadratic import read_qbsolv as read_qbsolv
from .tsplib import read_tsplib as read_tsplib
