import numpy as np

from fls_gpu import spans
from fls_gpu.simulation import Mission, render_frame


def count_peaks(samples, window=100, height=132):
    """The paper's scan, on all beams at once."""
    beams = np.arange(samples.shape[1])
    sums, kept = np.zeros((len(samples) + 1, len(beams)), int), np.zeros(len(beams), int)
    peaks, before = 0, np.zeros(len(beams), bool)
    for row in samples.astype(int):
        n = np.minimum(kept, window)
        inside = (row - height) * n > sums[kept, beams] - sums[kept - n, beams]
        sums[kept + 1, beams] = sums[kept, beams] + row
        kept += ~inside
        peaks, before = peaks + np.count_nonzero(inside & ~before), inside
    return peaks


def test_default_frames_load_the_kernels_like_a_marina():
    loads = []
    for seed in range(4):
        for number in range(0, 118_000, 23_000):
            frame, truths = render_frame(Mission(118_000, seed), number)
            cells = sum(len(spans.cells(truth.spans)[0]) for truth in truths)
            share = 100 * cells / frame.samples.size
            loads.append((count_peaks(frame.samples), len(truths), share, np.median(frame.samples)))
    peaks, objects, share, median = np.mean(loads, axis=0)
    print(f"{peaks:.0f} peaks, {objects:.0f} objects, {share:.1f}% of cells, median {median:.0f}")
    assert 2500 < peaks < 3600
    assert 25 < objects < 38
    assert 3 < share < 5
    assert 20 < median < 28
