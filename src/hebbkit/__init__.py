"""The classical neural learning rules and associative memories.

These are the exact rules behind the manual's pages on conventions, large data and GPUs.

**Parameters.** ``random_state`` is an int, a ``Generator`` or a ``RandomState``, from which ``fit``
draws one ``seed_`` for all later draws. NumPy's global generator is never used. With
``random_state=None``, each ``sample`` and each recall at a temperature has new noise.
``n_jobs=None`` keeps within the limits of joblib and ``OMP_NUM_THREADS``. While hebbkit computes,
it holds BLAS to one thread for the whole process, and then restores it. ``class_weight`` multiplies
``sample_weight``, or kNN's votes, or the nearness of `FuzzyARTMAP`'s boxes; in a stream, all but
those two need it as a dict. ``shuffle``, ``random_state``, ``n_epochs``, ``tol`` and the settings
of ``early_stopping`` are accepted even where they have no effect. float32 input stays float32, and
other numbers become float64. A regressor works in float64 if its targets lie over 10,000 times
their range from zero.

**Scale.** A column's scale is its deviation, but at least half the size of the values that differ
from its median, so that the few 1s of a rare category do not drown the other columns. Eight or more
columns with one range, such as pixels, use half of that. A column that varies only by rounding is a
constant: 0.3 beside 0.1 + 0.2, the same in float32, or the remainder of such a difference.

**Wild rows** have a value over 20 usual deviations from its column's median (50 for a numeric
target), and 5 times as far out as all but a few rows.

- "A few" is five different far values. A code such as -9999 counts once, if it fills at most 2% of
  the rows. The perceptron, `LVQ`, the fuzzy ARTs, and the delta, backpropagation and RBF
  classifiers allow 2% of their rows.
- More far rows count in full. No class is wild as a whole, and far rows that nearly all have one
  class teach that class. A stream widens its limits once far rows keep coming.
- *Garbage* is discounted in up to a tenth of the rows. It lies clear of all other values, yet has
  ordinary targets. It shares no column, sign and size, or else, in a classifier or regressor, it is
  a code or a single cell in each row.
- A classifier that has met garbage in a column, or a regressor that has met a wild value there with
  an ordinary target, distrusts that column in new rows. It reads a wild value there as the median,
  and the row's other far values too. Once two columns have had garbage, it does so for a value five
  times as far out in any column, unless that column's far values came with far targets.
  `FuzzyARTMAP` reads all values as they are.

**Streams.** ``partial_fit`` goes on with the schedules, and adds nothing to ``history_``. The rows
that a model keeps during its warm-up are in ``warmup_X_``, and in a file saved at that time.
Changing a parameter ends the warm-up, so a new value never reaches back to earlier steps. A column
has changed its unit once it has stayed within half its scale for a thousand changes of value. A
clock, a slow wave and a long stretch of one class do not count.

- The perceptron, the delta rule and backpropagation then measure it anew. `DeltaRegressor`,
  `BackpropRegressor`, `SOMRegressor` and `RBFRegressor` do the same for y.
- A Gaussian `RBM`, the RBF networks and an `AdaptiveFilter` on a table start afresh. So do `LVQ`,
  `HebbianLayer`, `GrowingNeuralGas` and the supervised maps, if such columns held most of the
  variance. All of these but the gas also start afresh after a lasting shift of several deviations.
- An ART network takes rows in a smaller unit for one tight category.

**Sparse rows.** Memory grows only with the non-zeros and the weights. So does time, except in
online maps, gases and the RBM, where each step moves all weights. With a given rate, a rule takes
the same steps as on dense rows. Automatic rates centre and decorrelate only the well-filled
columns, and Adam then moves only the weights of a mini-batch's own columns. The outputs of a
`DeltaRegressor` share one penalty.

**Blocks** may be cut across columns, or be of unknown length. y and ``sample_weight`` may be cut
differently, or be in memory.

- Dask gives the rows of a shuffle, sort or merge in no fixed order. X, y and the weights must then
  be columns of one dataframe, or else be persisted first.
- A fit on blocks keeps no ``labels_``, so use ``predict``. A map's errors and ``hits`` are computed
  at once. So is ``score``, which brings the targets and predictions into memory. Other calls that
  do not answer row by row refuse a Dask collection, and never load it whole.
- A memory map of more than 4 million values is read in blocks, except that models which keep their
  rows load it.
- With ``set_output(transform="pandas")``, ``transform`` gives a lazy Dask dataframe.
- ``early_stopping`` holds out at most 8 million values.
- A memory's ``diagnose`` and ``forget`` do not know patterns that came in blocks. Noise in
  `Hopfield.recall` is drawn by a row's place in its block.
- A distributed kNN needs a number as ``n_neighbors``, and any ``class_weight`` as a dict. It, and a
  distributed `CAM`, cannot be saved or added to.
- ``shuffle=False`` needs no temporary file. Nor does a memory map, which is shuffled by reading
  short runs from all over it. An online learner reads one in place, with the result that it gives
  in memory, if it is float, C-ordered and under half the machine's memory.

**Devices.** ``device`` is a name or a ``torch.device``. A model that has one answers the rows of a
tensor with a tensor on the same device. Labels of text, summaries such as ``hits``, and fitted
attributes stay arrays. Solvers, plots, traces and `TableModel` take tensors too, and answer with
arrays.

- Maps, quantizers and kNN's queries read a tensor where it lies. The memories, the RBM and kNN's
  ``fit`` take one copy into main memory.
- An array is copied to the device once for all epochs. If it would take over 60% of the free memory
  there, or is a Dask collection, it goes in blocks in each epoch. The next block of an array or a
  memory map is copied while one is worked on.
- Stored rows and patterns must fit on the device. kNN is quickest with room for about twice as much
  again.
- The processor still does a model's start from a sample, the smoothing of a map's sums, votes, the
  storing of patterns, an exact ln Z, ``explain``, and an outlier detector's scores.
- Triton kernels serve the search, the sums by unit and annealing. They compile on first use, for
  each width of data. In the search, half precision only rules rows out, under a bound on its
  rounding, and the rest are measured in float64.

**Refusals.** A size that cannot fit in memory is refused before it is allocated, and that check
heeds a container's limit and ``ulimit -v``. Numbers whose squares overflow are refused too: beyond
1e19 in float32, and 1e154 in float64. So is a rate that leaves a network which ignores its input.

**Compiling.** Kernels are cached beside the package, or else in your cache folder.
``NUMBA_CACHE_DIR`` chooses another place. If no cache folder can be written, each process compiles
for itself. A damaged entry is compiled again. ``NUMBA_DISABLE_JIT`` is refused, since kernels use
vector instructions.
"""

import lazy_loader

__version__ = "0.2.0"

# The public names stand once, in __init__.pyi, and are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
