from .model_file import ModelFileError as ModelFileError
from .model_file import load as load
from .model_file import save as save
