"""The columns of the segment table, each declared once."""

from dataclasses import dataclass
from typing import Literal

Scale = Literal["linear", "log", "unknown"]
Unit = Literal["m", "px"]

# segment_id = frame * IDS_PER_FRAME + the segment's rank in its frame
IDS_PER_FRAME = 1_000_000

BACKGROUND = "background"  # the class of segments that are no object
UNKNOWN = "unknown"  # the class of segments that resemble no training row


@dataclass(frozen=True)
class Column:
    """One column. `length_power` is 1 for lengths and 2 for areas, in the archive's unit."""

    name: str
    meaning: str
    dtype: str = "float64"
    length_power: int = 0


IDENTITY = (
    Column("segment_id", "`frame` x 1,000,000 + the segment's rank in the frame", "int64"),
    Column("frame", "the frame's number in the archive, from 0", "int64"),
    Column("time", "the frame's time in UTC; empty if unknown", "datetime64[ns]"),
    Column("source", "the name of the file that the frame came from", "str"),
)
PLACE = (
    Column("bin_min", "nearest bin", "int32"),
    Column("bin_max", "farthest bin, inclusive", "int32"),
    Column("beam_min", "leftmost beam", "int32"),
    Column("beam_max", "rightmost beam, inclusive", "int32"),
    Column("range", "distance from the sonar to the centroid", length_power=1),
    Column("bearing", "direction of the centroid in degrees, positive to the right"),
    Column("x", "centroid, to the right of the sonar", length_power=1),
    Column("y", "centroid, ahead of the sonar", length_power=1),
)
PAPER_FEATURES = (
    Column("width", "3 deviations of position along the minor axis", length_power=1),
    Column("height", "3 deviations of position along the major axis", length_power=1),
    Column("inertia_ratio", "`width / height`"),
    Column("std_intensity", "population deviation of the enhanced samples"),
    Column("mean_intensity", "mean of the enhanced samples"),
    Column("area", "sum of the cells' areas", length_power=2),
    Column("hull_area", "area of the convex hull of the cells' corners", length_power=2),
    Column("convexity", "`area / hull_area`"),
    Column("perimeter", "length of the cell edges that face outward", length_power=1),
    Column("pixel_count", "number of cells", "int64"),
)
SCORE = Column("score", "how strongly the segment stands out, for ranking within a run")
EXTRA_FEATURES = (
    Column("depth", "extent in range", length_power=1),
    Column("max_intensity", "brightest enhanced sample"),
    Column("behind_intensity", "mean of samples 8 bins behind the ends of the spans"),
)
UNIT = Column("unit", "unit of the row's lengths: `m`, or `px` where the range is unknown", "str")
VERDICTS = (
    Column("class", "the model's guess", "str"),
    Column("confidence", "the calibrated probability that `class` is right"),
    Column("label", "the label given to the segment", "str"),
    Column("label_origin", "where `label` came from: `person`, `imported` or `propagated`", "str"),
    Column("track_id", "the track that the segment belongs to", "Int64"),
)

COLUMNS = {
    column.name: column
    for column in (*IDENTITY, *PLACE, *PAPER_FEATURES, SCORE, *EXTRA_FEATURES, UNIT, *VERDICTS)
}


def names(columns: tuple[Column, ...]) -> list[str]:
    """The names of some columns, in order."""
    return [column.name for column in columns]


# The only columns that a classifier may learn from.
TRAINABLE = (*names(PAPER_FEATURES), *names(EXTRA_FEATURES), "range", "bearing")
