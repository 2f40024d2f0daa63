"""Groups frames into scenes by their look."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fls_gpu.progress import log

SIDE = 32  # of a thumbnail
BLUR = 3  # what is smoother than this, in thumbnail pixels, is lighting and not scene
TWINS = 0.65  # thumbnails that correlate more show one scene
ASTRAY = 0.05  # files are in time order unless a larger share have their closest twin far away
MOST_OF_ALL = 0.8  # a scene with a larger share of the frames leaves too little to train on
NEIGHBOURS = 20  # the most frames that are joined for being next to each other
BLOCK = 256  # frames compared with all others at once


def thumbnail(samples: NDArray[Any]) -> NDArray[np.float32]:
    """A frame's detail as a unit vector, so that a dot product is a correlation."""
    from scipy.ndimage import gaussian_filter

    picture = Image.fromarray(samples.astype(np.float32))
    small = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX))
    detail = (small - gaussian_filter(small, BLUR)).ravel()
    detail -= detail.mean()
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1e-3), np.float32)


def group_twins(thumbnails: NDArray[np.float32]) -> NDArray[np.intp] | None:
    """Each frame's scene, which chains of twins join; None if blocks of time serve better."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(thumbnails)
    sample = np.arange(0, count, -(-count // BLOCK))
    likeness = thumbnails[sample] @ thumbnails.T
    likeness[np.arange(len(sample)), sample] = -1
    reach = int(np.clip(count // 10, 1, 5))
    far = abs(likeness.argmax(1) - sample) > reach
    # Neighbours in time can show one object without being twins, so scenes need evidence.
    if (far & (likeness.max(1) > TWINS)).mean() <= ASTRAY:
        return None
    # A recording that returns to its places has both far twins and an order that means something.
    by_chance = 2 * reach / count
    ordered = (~far).mean() > 2 * by_chance + ASTRAY
    scenes = np.arange(count) // (min(NEIGHBOURS, -(-count // 10)) if ordered else 1)
    for first in range(0, count, BLOCK):
        ours, theirs = np.nonzero(thumbnails[first : first + BLOCK] @ thumbnails[first:].T > TWINS)
        ends = scenes[first + ours], scenes[first + theirs]
        links = coo_array((np.ones(len(ours), bool), ends), shape=(count, count))
        scenes = connected_components(links, directed=False)[1][scenes]
    if np.bincount(scenes).max() > MOST_OF_ALL * count:
        log.warning(
            "Nearly all of the images show one scene, so their order is taken for time order. "
            "Scores say little about other scenes."
        )
        return None
    return scenes
