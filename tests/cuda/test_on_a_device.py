import numpy as np
import pytest

import fls_gpu
from fls_gpu.simulation import Mission, render_frame
from tests.cuda import cases

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("seed", range(100))
def test_paper_equals_the_reference(seed):
    cases.paper_equals_the_reference(seed, 40, 150)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("variant", cases.VARIANTS)
def test_cupy_frames_give_the_same_table(variant, dtype):
    import cupy

    cases.devices_agree(variant, dtype, (40, 200, 150), cupy.asarray)


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_harbour_frames_give_the_same_table(preset):
    mission = Mission(32)
    frames = np.stack([render_frame(mission, n)[0].samples for n in range(32)])
    options = {"pattern": fls_gpu.compute_pattern(frames), "cells": True, "scale": "linear"}
    cases.assert_same(
        *(
            fls_gpu.detect(frames, mission.geometry, preset, device=device, **options)
            for device in ("cuda", "cpu")
        )
    )


def test_archive_runs_agree(tmp_path):
    cases.archive_runs_agree(tmp_path, (300, 120, 90))


def test_a_small_memory_pool_shrinks_the_batch():
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.used_bytes() + (8 << 20))
    try:
        cases.devices_agree("paper", np.uint8, (64, 200, 150))
    finally:
        pool.set_limit(0)
