import pytest

from fls_gpu import FlsError, load_config
from fls_gpu.config import parse_overrides


def test_paper_is_table_2():
    s = load_config("paper").segment
    assert (s.window, s.peak_height, s.gap, s.min_size, s.max_size) == (100, 132, 4, 20, 80_000)
    assert (s.start_bin, s.smooth, s.min_score) == (0, 0, 0)


def test_a_file_needs_only_what_differs(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes('\ufeffbase = "paper"\r\n[segment]\r\ngap = 1\r\n'.encode())
    assert load_config(path) == load_config("paper", {"segment.gap": 1})


def test_a_saved_config_loads_the_same(tmp_path):
    config = load_config("paper", {"segment.exclude": [{"max_range": 2}], "segment.max_size": 0.1})
    (tmp_path / "saved.toml").write_text(config.to_toml())
    assert load_config(tmp_path / "saved.toml") == config


def test_overrides_as_typed():
    typed = [
        "segment.gap = 2",
        "scene.mount=fixed",
        "features.extra=True",
        "segment.max_size=9,000",
    ]
    config = load_config("default", parse_overrides(typed[:3]))
    assert (config.segment.gap, config.scene.mount, config.features.extra) == (2, "fixed", True)
    with pytest.raises(FlsError, match="max_size = '9,000'"):
        load_config("default", parse_overrides(typed))


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        ("default", {"segment.gapp": 1}, "Did you mean segment.gap"),
        ("default", {"zzz": 1}, "The settings are enhance.method"),
        ("default", {"segment.gap": 99, "scene.mount": "x"}, "'moving' or 'fixed'.*equal to 15"),
        ("paper", {"segment.max_size": 5}, "min_size must not exceed"),
        ("papr", {}, "neither a preset"),
    ],
)
def test_mistakes_get_cause_and_remedy(source, overrides, message):
    with pytest.raises(FlsError, match=message):
        load_config(source, overrides)
