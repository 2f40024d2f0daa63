"""Counts the clicks and keys with which a simulated labeller labels a run.

    python -m benchmarks.labelling_actions ARCHIVE [--budget N]
    python -m benchmarks.labelling_actions --simulate FRAMES [--seed 100] --budget 1000

The archive's labels are the ground truth; the labeller works on an empty store of its own. It
takes the app's guided pages until the budget is spent, by default a fifth of the number of
segments, and then mass labels the rest. As in the app, a page is chosen before the one before
it is labelled.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import fls_gpu
from fls_gpu import spans
from fls_gpu.labelling.pages import Query
from fls_gpu.labelling.session import Session
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.schema import BACKGROUND
from fls_gpu.store.archive import Archive
from fls_gpu.store.labels import Labels
from fls_gpu.store.runs import Run

MASS_ACTIONS = 3  # M, a click on the confidence, Enter
WORTH = 1  # in actions, of labelling one more tile; it decides where a page is cut


def ground_truth(run):
    """Each segment's class. One that matches no object is of the object with which it shares most
    cells, if those are half of the one's or the other's, and else is background.
    """
    truth = {}
    for part in run.parts:
        table, cells = labelled_part(run, part, ["segment_id", "frame", "label"]), run.cells(part)
        objects = defaultdict(list)
        for label in run.archive.labels.read(part, run.stop(part)).itertuples():
            objects[label.frame].append((label.label, _cells(label.spans)))
        for place, (segment, frame, name) in enumerate(table.itertuples(index=False)):
            if pd.isna(name):
                own, most, name = _cells(cells[place]), 0, BACKGROUND
                for other, theirs in objects[frame]:
                    shared = len(own & theirs)
                    if shared > most and 2 * shared >= min(len(own), len(theirs)):
                        most, name = shared, other
            truth[segment] = name
    return pd.Series(truth)


def _cells(outline):
    bins, beams = spans.cells(outline)
    return set((bins << 16 | beams).tolist())


@dataclass(frozen=True)
class Move:
    name: str
    chosen: np.ndarray
    odd: np.ndarray
    actions: int


def best_move(truth, classes):
    """The tiles start selected. A right click drops a tile and all after it, a click drops one,
    and a key labels the rest. The labeller never lets a wrong tile through.
    """
    moves = []
    for name in sorted(set(truth)):
        right = truth == name
        typing = 0 if name in classes else len(name) + 1  # N and the letters; Enter is the key
        wrong = np.cumsum(~right)
        actions = wrong + 1 + (np.arange(len(truth)) < len(truth) - 1)
        value = np.where(right, np.cumsum(right) * WORTH - actions, -np.inf)
        last = int(value.argmax())
        kept = np.arange(len(truth)) <= last
        moves.append((value[last], Move(name, right & kept, ~right & kept, actions[last] + typing)))
    return max(moves, key=lambda move: move[0])[1]


def simulate_labeller(run, budget, folder, whole_tracks=False):
    truth_by_id = ground_truth(run)

    class Blank(Archive):
        labels = Labels(Path(folder) / "labels.sqlite")

    session = Session(Run(Blank(**vars(run.archive)), run.name, run.record))
    session.prepare()
    truth = truth_by_id[session.catalogue["id"]].to_numpy(object)
    budget, query = budget or len(truth) // 5, Query(track=whole_tracks)
    tracked = bool(run.record.get("tracks"))
    actions, pages = MASS_ACTIONS + (tracked and not whole_tracks), 0  # "=" turns them off
    page = session.chooser.page(query)
    while len(page.rows):
        move = best_move(truth[page.rows], session.classes())
        if actions + move.actions > budget:
            break
        actions, pages = actions + move.actions, pages + 1
        session.retrain()
        following = session.chooser.page(query, pages, page.rows)
        if move.name not in session.classes():
            session.create_class(move.name)
        session.label(page.rows[move.chosen], move.name, page.rows[move.odd].tolist(), whole_tracks)
        page = following if len(following.rows) else session.chooser.page(query, pages)
    session.retrain()
    sum(session.mass_label(0)[1])
    stored = pd.concat(labelled_part(session.run, part) for part in run.parts)
    right = stored["label"].to_numpy(object) == truth_by_id[stored["segment_id"]].to_numpy(object)
    print(truth_by_id.value_counts().to_string())
    print(f"{len(truth):,} segments, {'with' if tracked else 'no'} tracks")
    print(f"{actions:,} actions on {pages} pages, {actions / len(truth):.1%} of one per segment")
    print(f"{(stored['label_origin'] == 'person').sum():,} labelled on a page")
    print(f"{right.mean():.2%} correct")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", nargs="?")
    parser.add_argument("--simulate", type=int, metavar="FRAMES")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--whole-tracks", action="store_true", help="a label covers its track")
    options = parser.parse_args()
    if bool(options.archive) == bool(options.simulate):
        parser.error("Give an archive or --simulate.")
    with tempfile.TemporaryDirectory() as folder:
        archive = options.archive or Path(folder) / "mission"
        if options.simulate:
            fls_gpu.simulate(archive, options.simulate, seed=options.seed)
            fls_gpu.run(archive, overrides={"features.extra": True})
            fls_gpu.track(archive)
        simulate_labeller(fls_gpu.open_run(archive), options.budget, folder, options.whole_tracks)


if __name__ == "__main__":
    main()
