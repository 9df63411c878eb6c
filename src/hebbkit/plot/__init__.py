"""Pictures of models and their results, on Matplotlib.

A scatter draws a fixed sample of 3,000 rows, and a legend at most 36 entries. Counts and scores
use all rows. Labels match as in a `TableModel`, so 1, 1.0 and " 1" are one class. They are never
read as mathematics, and a long one loses its middle.

Without ``ax``, a function opens a pyplot figure, and with one it never imports pyplot. Classes take
the colour-blind-safe colours of Okabe and Ito (``PALETTE``) and a shape each (``MARKERS``). For
scripts that Matplotlib's default font lacks, such as Chinese, set its ``font.family``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
