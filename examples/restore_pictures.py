"""Store two photographs in a memory, and restore them from torn and noisy copies."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_images

from hebbkit import ModernHopfield, plot

pictures = np.array(load_sample_images().images)[:, ::3, ::3] / 255
stored = pictures.reshape(len(pictures), -1)

damaged = np.clip(stored + np.random.default_rng(0).normal(0, 0.5, stored.shape), 0, 1)
damaged[:, stored.shape[1] // 3 :] = np.nan
restored = ModernHopfield().fit(stored).recall(damaged)
print(f"The largest error in a restored pixel is {np.abs(restored - stored).max():.0e}.")

figure = Figure((7, 7), layout="constrained")
rows = {"stored": stored, "damaged": damaged, "restored": restored}
plot.pattern_grid(rows, pictures.shape[1:], ax=figure.subplots())
figure.savefig("restored.png")
