import re
from pathlib import Path

import pandas as pd

from tests.archives import fls


def test_the_tutorials_commands_work(tmp_path):
    page = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        done = fls(*line.split()[1:], cwd=tmp_path)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
    segments, tracks = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("segments", "tracks"))
    assert {"pole", "hull"} <= set(tracks["class"])
    assert set(segments["track_id"].dropna()) == set(tracks["track_id"])
    assert all((tmp_path / name).stat().st_size for name in ("clip.mp4", "report.html"))
