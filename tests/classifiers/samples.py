"""Small tables whose classes are known by construction."""

import numpy as np
import pandas as pd

from fls_gpu.classifiers import Examples

SIZES = {"background": 0.1, "fish": 1.0, "post": 10.0}
FEATURES = ("width", "area", "contrast")


def table(rows=150, seed=0, noise=0.2):
    """Classes a decade apart in width, with a signed feature that says nothing."""
    random = np.random.default_rng(seed)
    labels = np.resize(list(SIZES), rows)
    width = np.array([SIZES[label] for label in labels]) * random.lognormal(0, noise, rows)
    return pd.DataFrame(
        {
            "frame": np.arange(rows),
            "width": width,
            "area": width**2 * random.lognormal(0, noise, rows),
            "contrast": random.normal(0, 5, rows),
            "label": labels,
        }
    )


def examples(**options):
    return Examples(table(**options), "m", {"segment": {"gap": 4}})


# One quick setting of each kind of member.
QUICK = {
    "knn": {"k": 3},
    "svm": {"kernel": "rbf", "gamma": 0.5, "C": 3},
    "forest": {"trees": 8},
    "logistic": {"C": 1},
}


def points(classes, rows=120):
    """Overlapping clouds, [point, feature], and their labels."""
    random = np.random.default_rng(classes)
    labels = random.permutation(np.arange(rows) % classes)
    centres = random.normal(size=(classes, 4))
    return (centres[labels] + random.normal(size=(rows, 4))).astype(np.float32), labels
