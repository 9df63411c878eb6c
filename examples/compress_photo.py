"""Compress a photograph by vector quantization: each tile of 4 x 4 pixels becomes one byte."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from hebbkit import VectorQuantizer

photo = load_sample_image("china.jpg")[:424]
height, width = photo.shape[0] // 4, photo.shape[1] // 4
tiles = photo.reshape(height, 4, width, 4, 3).swapaxes(1, 2).reshape(-1, 48)

quantizer = VectorQuantizer(256, random_state=0).fit(tiles)
codes, codebook = quantizer.labels_.astype(np.uint8), quantizer.weights_.round().astype(np.uint8)

decoded = codebook[codes].reshape(height, width, 4, 4, 3).swapaxes(1, 2).reshape(photo.shape)
ratio = photo.nbytes / (codes.nbytes + codebook.nbytes)
psnr = 10 * np.log10(255**2 / np.mean((decoded - photo.astype(float)) ** 2))
print(f"{ratio:.0f} times smaller, with a peak signal-to-noise ratio of {psnr:.0f} dB.")
Image.fromarray(decoded).save("compressed.png")
