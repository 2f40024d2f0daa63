"""What an archive holds."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.gaps import gap_seconds
from fls_gpu.store.archive import FORMAT_VERSION, Archive, Location, open_archive
from fls_gpu.store.runs import list_runs


def info(archive: Location | Archive) -> dict[str, Any]:
    """The frames, sources, settings, time span, gaps, skipped input, labels and runs, as JSON."""
    opened = open_archive(archive, unfinished=True)
    sources: Counter[Any] = Counter()
    times, stored = [np.empty(0, "datetime64[ns]")], 0
    for rows in opened.index_parts(["path", "time", "length"]):
        sources.update(rows["path"].value_counts(sort=False).to_dict())
        times.append(rows["time"].to_numpy())
        stored += int(rows["length"].sum())
    groups = [
        {
            "name": group.name,
            "frames": group.frames,
            **{name: getattr(geometry, name) for name in ("bins", "beams", "fov", "unit")},
            "min_range": geometry.range_start,
            "max_range": geometry.max_range,
            **{name: getattr(group.setting, name) for name in ("dtype", "scale", "sonar", "gain")},
            "link": group.link and group.link.url,
        }
        for group in opened.groups
        for geometry in [group.setting.geometry]
    ]
    return {
        "path": opened.files.url,
        "format_version": FORMAT_VERSION,
        "frames": opened.frames,
        "finished": opened.unfinished is None,
        "bytes": stored,
        "groups": groups,
        "sources": [{"path": path, "frames": count} for path, count in sources.items()],
        **_timing(np.concatenate(times)),
        "skipped": [{"path": path, "reasons": texts} for path, texts in opened.skipped.items()],
        "labels": {str(name): int(n) for name, n in opened.labels.counts().sum(axis=1).items()},
        "runs": [{"name": run.name, **run.record} for run in list_runs(opened)],
        "simulation": opened.simulation,
    }


def _timing(times: Any) -> dict[str, Any]:
    """A gap is a jump in time, forward or back, before the frame that is named."""
    frames = np.flatnonzero(~np.isnat(times))
    known = times[frames]
    steps = np.diff(known) / np.timedelta64(1, "s")
    jumps = np.flatnonzero((steps > gap_seconds(steps)) | (steps < 0))
    return {
        "start": f"{pd.Timestamp(known.min()).isoformat()}Z" if len(known) else None,
        "end": f"{pd.Timestamp(known.max()).isoformat()}Z" if len(known) else None,
        "frames_without_time": len(times) - len(known),
        "gaps": [{"frame": int(frames[i + 1]), "seconds": float(steps[i])} for i in jumps],
    }
