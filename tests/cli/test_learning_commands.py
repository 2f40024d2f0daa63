import json
import subprocess
import sys

import pandas as pd
from fls_gpu.cli.main import app
from PIL import Image
from typer.testing import CliRunner

from fls_gpu.classifiers import load_model
from tests.pipeline import blobs


def fls(command):
    result = CliRunner().invoke(app, ["-q", *command.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_labels_become_a_model_scores_and_an_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, boxes = blobs.archive(tmp_path, labels=False)
    boxes.to_csv("boxes.csv", index=False)
    assert "24 labels on 12 frames" in fls("import-labels site boxes.csv")
    method = "--method svm --set kernel=linear --set C=3 --features area,width"
    assert "hull 12, post 12" in fls(f"train site -o m {method}")
    model = load_model("m")
    assert (model.features, model.members[0].options["C"]) == (("area", "width"), 3)
    scores = json.loads(
        fls(f"evaluate site {method} --json --confusion c.png --studies s --pair area width")
    )
    assert scores["accuracy"] == scores["macro_f1"] == scores["detection"]["recall"]["0.5"] == 1
    assert Image.open("c.png").format == Image.open("s/decision-map.png").format == "PNG"
    assert pd.read_csv("s/ranges.csv")["feature"].tolist() == ["width", "area"]
    assert "12 objects on 12 frames, not counting hull" in fls(
        "evaluate site --detection --ignore hull"
    )
    fls("classify site --model m")
    assert "24 records" in fls("export site -o rows.csv")
    table = pd.read_csv("rows.csv")
    assert table["class"].tolist() == table["label"].tolist()


def test_a_mistake_gets_one_message(tmp_path):
    command = [sys.executable, "-m", "fls_gpu.cli", "train", "absent.csv", "-o", "m"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Error: absent.csv does not exist. Give an archive or a feature table.\n"
