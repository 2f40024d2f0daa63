import socket

import numpy as np
import pytest
from fastapi.testclient import TestClient

import fls_gpu
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.labelling.app import create_app

HOME = "http://127.0.0.1:8765"


@pytest.fixture
def client(session):
    return TestClient(create_app(session), base_url=HOME)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.org"},
        {"host": "127.0.0.1.example.org:8765"},
        {"origin": "http://example.org"},
        {"origin": "http://127.0.0.1:9"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_foreign_requests_are_refused(client, session, headers):
    assert client.get("/api/state", headers=headers).status_code == 403
    assert client.post("/api/class", json={"name": "x"}, headers=headers).status_code == 403
    assert session.store.classes() == []
    assert client.post("/api/class", json={"name": "x"}, headers={"origin": HOME}).is_success


def test_only_the_apps_own_files_are_served(client):
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    for path in ("/app.py", "/..%2Fapp.py", "/%2E%2E", "/manifest.json", "/docs", "/openapi.json"):
        assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("label", {"name": "background", "ids": [5]}, "no such segment"),
        ("label", {"name": "background", "ids": [10**15]}, "no such segment"),
        ("label", {"name": "background", "ids": [0], "run": "other"}, "another run"),
        ("label", {"name": "absent", "ids": [0]}, "no class"),
        ("class", {"name": " "}, "cannot name"),
        ("page", {"query": {"mode": "best"}}, "mode"),
        ("frame", {"frame": 260}, "0 to 259"),
        ("frame", {"settings": {"segment.gap": "-1"}}, "segment.gap"),
        ("profile", {"beam": 48}, "0 to 47"),
        ("frames", {"times": ["soon", None]}, "Write a time"),
        ("mass", {"min_confidence": 2}, "0 to 1"),
        ("box", {"frame": 0, "box": [0, 0, 2, 2], "name": "background"}, "no cell"),
        ("config", {"name": "../run", "settings": {}}, "Name the config"),
    ],
)
def test_bad_requests_get_a_message_and_change_nothing(client, session, path, body, words):
    response = client.post(f"/api/{path}", json=body)
    assert response.status_code == 400 and words in response.json()["error"]
    assert session.store.revision() == 0


def test_trial_settings_change_one_frame_and_save_as_a_config(client, run):
    trial = {"segment.min_size": "40"}
    assert client.post("/api/frame", json={"frame": 3}).json()["count"] == 2
    assert client.post("/api/frame", json={"frame": 3, "settings": trial}).json()["count"] == 1
    path = client.post("/api/config", json={"name": "large", "settings": trial}).json()["path"]
    assert path == run.archive.files.path("configs/large.toml")
    assert fls_gpu.load_config(path) == fls_gpu.load_config(run.config, {"segment.min_size": 40})
    assert "another" in client.post("/api/config", json={"name": "large", "settings": {}}).text


@pytest.mark.parametrize("height", ["80", "8", "auto"])
def test_the_profile_exceeds_its_threshold_exactly_in_the_peaks(client, run, height):
    beam = int(run.segments(0)["beam_min"][0]) + 1
    settings = {"segment.peak_height": height, "segment.window": "20"}
    profile = client.post("/api/profile", json={"beam": beam, "settings": settings}).json()
    trace, threshold = (np.array(profile[name], float) for name in ("trace", "threshold"))
    above = trace >= threshold if height == "auto" else trace > threshold
    in_peaks = [bin_ for start, stop, _ in profile["peaks"] for bin_ in range(start, stop)]
    assert np.flatnonzero(above).tolist() == in_peaks and {31, 62} <= {*in_peaks}
    noise = (trace > 0) & (trace < (profile["grow"] or 0) / 2)
    assert noise.any() == (height == "auto")
    assert profile["samples"] == run.archive.frame(0).samples[:, beam].tolist()


def test_a_drawn_box_labels_what_it_holds_and_can_be_changed(client, session):
    def view():
        return client.post("/api/frame", json={}).json()

    client.post("/api/class", json={"name": "bar"})
    box = view()["segments"][1]["box"]
    client.post("/api/box", json={"frame": 0, "box": box, "name": "background"})
    assert view()["boxes"][0]["box"] == pytest.approx(box, abs=15)
    client.post("/api/label", json={"label_ids": [view()["boxes"][0]["label_id"]], "name": "bar"})
    assert [own["label"] for own in view()["segments"]] == [None, "bar"]
    client.post("/api/label", json={"label_ids": [view()["boxes"][0]["label_id"]]})
    assert session.store.read().empty and view()["segments"][1]["label"] is None


def test_a_taken_port_or_a_missing_run_gets_a_message(archive, run):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SettingsError, match="port"),
    ):
        fls_gpu.label(archive, taken.getsockname()[1])
    run.archive.files.remove("runs")
    with pytest.raises(ArchiveError, match="fls run"):
        fls_gpu.label(archive)
