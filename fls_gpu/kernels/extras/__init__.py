"""The sums behind the features beyond the paper's ten, a lane for each segment.

Every stage takes `(f, lo, hi, firsts, spans, bounds, given, images, ..., sums)`. Frame `f` has
segments `firsts[f]` to `firsts[f + 1]`; segment `s` has `spans[bounds[s] : bounds[s + 1]]`, what
is already known of it in `given[s]`, and adds to `sums[s]`, which starts as zeros.

Which cells are read is decided in whole numbers, so both devices read the same ones.
"""

# Columns of `given`: the centroid's range and direction, the frame's bins, the samples' mean and
# deviation, the number of cells, and the outermost beams.
RANGE, SINE, COSINE, START, STEP, MEAN, DEVIATION, COUNT, LEFT, RIGHT = range(10)
