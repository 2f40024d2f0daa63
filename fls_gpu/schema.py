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
EXTRA_FEATURES = (  # docs/features.md has the formulas
    # Size
    Column("length", "greatest extent in any direction, within 0.5%", length_power=1),
    Column("range_extent", "extent in range, over whole bins", length_power=1),
    Column("cross_extent", "extent across the line of sight", length_power=1),
    Column("box_fill", "`area / (range_extent * cross_extent)`"),
    Column("disc_fill", "`area` over that of a disc `length` across"),
    Column("roundness", "`4 pi area / perimeter^2`"),
    # Shape moments
    Column("alignment", "1 for a line along the line of sight, -1 for one across it"),
    Column("taper", "positive if the far end is the wider, negative if the near end is"),
    Column("cross_skew", "how lopsided the segment is, to either side"),
    Column("range_kurtosis", "kurtosis of position along the line of sight; 1.8 for a box"),
    Column("radial_kurtosis", "1 for a thin ring, 1.33 for a disc, more with thin arms"),
    Column("threefold", "how much the segment resembles a triangle or a Y, at any angle"),
    Column("fourfold", "how much it resembles a square, a cross or a line, at any angle"),
    # Brightness
    Column("max_intensity", "brightest enhanced sample"),
    Column("intensity_skew", "skewness of the samples; high with a few glints"),
    Column("highlight_shift", "how far the highlight lies behind the centroid, in deviations"),
    Column("highlight_spread", "the highlight's radius over the segment's"),
    Column("highlight_taper", "positive if the highlight widens with range, like a U"),
    Column("highlight_kurtosis", "`radial_kurtosis` of the highlight"),
    # Layout
    Column("near_centre", "relative brightness of the centre of the near end"),
    Column("near_flanks", "relative brightness of both sides of the near end"),
    Column("middle_centre", "relative brightness of the centre of the middle"),
    Column("middle_flanks", "relative brightness of both sides of the middle"),
    Column("far_centre", "relative brightness of the centre of the far end"),
    Column("far_flanks", "relative brightness of both sides of the far end"),
    Column("near_variation", "mean squared relative brightness of the near end"),
    Column("middle_variation", "mean squared relative brightness of the middle"),
    Column("core_brightness", "relative brightness of the core"),
    Column("outer_brightness", "relative brightness of the outer ring"),
    Column("core_variation", "mean squared relative brightness of the core"),
    Column("core_share", "share of the area in the core; 0 for a ring"),
    Column("inner_share", "share of the area in the inner ring"),
    # Texture
    Column("speckle", "mean step in relative brightness from one bin to the next"),
    Column("fine_gradient", "root mean square of the fine gradient, in relative brightness"),
    Column("fine_banding", "1 if fine stripes run across the beams, -1 if along them"),
    Column("fine_squareness", "1 if all fine edges are parallel or at right angles"),
    Column("medium_coherence", "1 if all medium edges are parallel"),
    Column("medium_banding", "1 if medium stripes run across the beams, -1 if along them"),
    Column("medium_ridges", "strength of medium ridges and grooves along the beams"),
    Column("coarse_step", "root mean square of the coarse gradient, in counts"),
    Column("coarse_gradient", "`coarse_step` in relative brightness"),
    Column("coarse_coherence", "1 if all coarse edges are parallel"),
    Column("coarse_banding", "1 if coarse stripes run across the beams, -1 if along them"),
    Column("coarse_ridges", "strength of coarse ridges and grooves along the beams"),
    # Surroundings
    Column("contrast", "`mean_intensity` less the mean of the surroundings"),
    Column("contrast_to_noise", "`contrast` in deviations of the surroundings"),
    Column("back_contrast", "`mean_intensity` less the mean just behind"),
    Column("side_contrast", "`mean_intensity` less the mean on both sides"),
    Column("near_shadow", "how much darker it is 2 to 11 bins behind than to the sides there"),
    Column("far_shadow", "how much darker it is 16 to 37 bins behind than to the sides there"),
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
