"""The public data sets that benchmarks read from ``--data``."""

import gzip

import numpy as np


class MissingDataError(Exception):
    pass


class Datasets:
    def __init__(self, folder):
        self._folder = folder

    def path(self, name):
        if self._folder is None or not (self._folder / name).exists():
            raise MissingDataError(f"needs {name} in the folder given as --data")
        return self._folder / name

    def mnist(self, part="train"):
        """Return the uint8 pixels and the labels of the part "train" or "t10k"."""
        pixels = gzip.decompress(self.path(f"mnist/{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress(self.path(f"mnist/{part}-labels-idx1-ubyte.gz").read_bytes())
        return (
            np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784),
            np.frombuffer(labels, np.uint8, offset=8),
        )
