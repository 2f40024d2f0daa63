"""The pipelines that a user would write with OpenCV or with CuPy, each as fast as we could make it.

Both take a trailing mean over 100 bins, a threshold, a 5 x 5 dilation and connected components,
and measure each segment. Their segments approximate the paper's, and are measured in cells.
"""

import numpy as np

WINDOW, HEIGHT, MIN_SIZE = 100, 132, 20


def opencv(frame, offsets=None):
    """A row for each segment of one 8-bit frame. `offsets` is an int16 correction."""
    import cv2

    if offsets is not None:
        frame = cv2.add(frame, offsets, dtype=cv2.CV_8U)
    mean = cv2.blur(frame, (1, WINDOW), anchor=(0, WINDOW - 1), borderType=cv2.BORDER_REPLICATE)
    peaks = cv2.threshold(cv2.subtract(frame, mean), HEIGHT, 255, cv2.THRESH_BINARY)[1]
    grown = cv2.dilate(peaks, np.ones((5, 5), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(grown, connectivity=8, ltype=cv2.CV_16U)
    rows = []
    for label, (left, top, width, height, size) in enumerate(stats.tolist()):
        if not label or size < MIN_SIZE:
            continue
        box = slice(top, top + height), slice(left, left + width)
        mask = (labels[box] == label).view(np.uint8)
        moments = cv2.moments(mask, binaryImage=True)
        xx, xy, yy = (moments[name] / size for name in ("mu20", "mu11", "mu02"))
        spread = ((xx - yy) ** 2 / 4 + xy**2) ** 0.5
        minor, major = (3 * max((xx + yy) / 2 + sign * spread, 0) ** 0.5 for sign in (-1, 1))
        outline = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
        area, hull = cv2.contourArea(outline), cv2.contourArea(cv2.convexHull(outline))
        level, deviation = cv2.meanStdDev(frame[box], mask=mask)
        shape = minor, major, minor / major, area, hull, area / max(hull, 1)
        rows.append((*shape, cv2.arcLength(outline, True), level[0, 0], deviation[0, 0], size))
    return rows


def cupy(frames, xp, ndimage):
    """The same on a batch, with `cupy` and `cupyx.scipy.ndimage`, which has no hull or contour."""
    mean = ndimage.uniform_filter1d(
        frames, WINDOW, 1, xp.float32, "nearest", origin=(WINDOW - 1) // 2
    )
    grown = ndimage.maximum_filter((frames > mean + HEIGHT).view(xp.uint8), (1, 5, 5))
    within_a_frame = np.zeros((3, 3, 3), bool)
    within_a_frame[1] = True
    labels, count = ndimage.label(grown, within_a_frame)
    cells = xp.nonzero(labels)
    own, samples, y, x = labels[cells] - 1, *(a.astype(float) for a in (frames[cells], *cells[1:]))
    size = xp.bincount(own, minlength=count)
    terms = x, y, x * x, x * y, y * y, samples, samples * samples
    means = xp.stack([xp.bincount(own, term, count) / size for term in terms])
    return means[:, size >= MIN_SIZE]
