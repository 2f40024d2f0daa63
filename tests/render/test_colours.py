import numpy as np
import pytest

from fls_gpu.render import Tone, class_colour

SEABED = np.random.default_rng(0).rayleigh(30, (300, 300)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_samples_look_like_their_8_bit_frame_despite_a_stray_one(bits):
    deep = (SEABED * ((2**bits - 1) / 255)).round().astype(np.uint16)
    deep[0, 0] = 65535
    np.testing.assert_allclose(Tone.of(deep)(deep)[1:], Tone.of(SEABED)(SEABED)[1:], atol=2)
    assert Tone.of(deep)(deep)[0, 0] == 255


def test_the_curve_lifts_dark_frames_and_not_bright_ones():
    assert Tone(100, 0.5)(np.array([0, 25, 100, 200], np.uint8)).tolist() == [0, 128, 255, 255]
    assert Tone.of(SEABED // 2).gamma < 1 < Tone.of(SEABED // 2 + 80).gamma
    assert Tone.of(np.zeros((1, 1), np.uint16)) == Tone(255, 0.7)


def test_built_in_classes_have_fixed_distinct_colours():
    names = ["pole", "hull", "stone", "fish", "swimmer", "background", None]
    assert len({class_colour(name) for name in names}) == len(names)
    assert class_colour("Hull") == class_colour("hull", ["tyre"]) == "#56b4e9"
    assert class_colour("unknown") == class_colour("background") == "#8c8c8c"
    assert class_colour("") == class_colour(None)


def test_twelve_of_a_users_classes_never_share_a_colour():
    names = [f"kind {number}" for number in range(12)]
    assert len({class_colour(name, names) for name in names}) == 12
    assert [class_colour(n, names) for n in names] == [class_colour(n, names[::-1]) for n in names]
    assert class_colour("rope", names) in {class_colour(name, names) for name in names}
