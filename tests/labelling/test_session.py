import numpy as np
import pytest

import fls_gpu
from fls_gpu.errors import ArchiveError, ModelError, SettingsError
from fls_gpu.labelling import catalogue as catalogue_module
from fls_gpu.labelling.pages import Query
from fls_gpu.labelling.session import Session
from fls_gpu.pipeline.propagate import propagate
from fls_gpu.store.audit import Audit, audit
from fls_gpu.store.label import Label

DOT, BAR = 0, 1


def shapes(session, page):
    return (session.catalogue["id"][page.rows] % 2).tolist()


def stored(run):
    table = fls_gpu.read_segments(run.archive, run.name).set_index("segment_id")
    return table[["label", "label_origin"]].dropna()


def test_without_labels_pages_are_clusters_and_move_on_to_new_kinds(session):
    first = session.chooser.page(Query())
    assert (first.mode, first.proposal, len(first.rows)) == ("clusters", None, 100)
    assert len({*shapes(session, first)}) == 1
    session.label(first.rows, "background")
    assert not np.isin(session.chooser.page(Query(), 1).rows, first.rows).any()
    with pytest.raises(ModelError, match="two classes"):
        session.mass_label(0.5)


@pytest.mark.parametrize("mode", ["suggestions", "doubtful", "clusters", "rare"])
def test_a_model_proposes_the_right_class(taught, mode):
    for name, shape in (("dot", DOT), ("bar", BAR)):
        page = taught.chooser.page(Query(mode, name))
        assert (page.mode, page.proposal, {*shapes(taught, page)}) == (mode, name, {shape})


def test_doubtful_pages_are_less_sure_than_suggestions(taught):
    sure, unsure = (
        taught.chooser.guesses(taught.chooser.page(Query(mode, "dot")).rows)[1]
        for mode in ("suggestions", "doubtful")
    )
    assert unsure.max() <= sure.min() and unsure.min() < sure.min()
    limit = float(np.median(sure))
    rows = taught.chooser.page(Query("suggestions", confidence=(None, limit))).rows
    assert len(rows) and taught.chooser.guesses(rows)[1].max() <= limit


def test_filters_and_more_like_this(session):
    page = session.chooser.page(Query(range=(5, None), frame=(250, 257)))
    assert sorted(session.catalogue["id"][page.rows]) == [f * 10**6 + BAR for f in range(250, 258)]
    assert {*shapes(session, session.chooser.page(Query(size=(None, 0.6))))} == {DOT}
    page = session.chooser.page(Query("similar", like=7_000_001))
    assert session.catalogue["id"][page.rows[0]] == 7_000_001 and {*shapes(session, page)} == {BAR}


def test_an_odd_one_is_not_suggested_for_that_class_until_undone(taught):
    rows = taught.chooser.page(Query("suggestions", "dot")).rows
    actions = taught.label(rows[1:3], "dot", odd=[rows[0]])
    assert taught.catalogue.names[taught.chooser.guesses(rows[:1])[0][0]] == "bar"
    taught.undo(actions)
    assert taught.catalogue.names[taught.chooser.guesses(rows[:1])[0][0]] == "dot"
    assert taught.counts()["dot"]["person"] == len(stored(taught.run)) / 2 == 10


def test_one_label_covers_a_track_but_no_persons_label(tracked, monkeypatch):
    monkeypatch.setattr(catalogue_module, "FIRST_ROWS", 1)
    session = Session(tracked)
    assert session.catalogue.waiting
    session.create_class("dot")
    session.label(session.catalogue.rows([251_000_000]), "background", track=False)
    actions = session.label(session.catalogue.rows([250_000_000]), "dot")
    assert stored(tracked).to_numpy().tolist() == [
        ["dot", "person"],
        ["background", "person"],
        *[["dot", "propagated"]] * 8,
    ]
    tracks = session.catalogue["track"][session.chooser.page(Query()).rows]
    assert len(tracks) == len({*tracks}) == 51
    session.undo(actions)
    assert stored(tracked).index.tolist() == [251_000_000]


def test_labels_outlive_a_run_with_other_settings(taught, archive):
    (other,) = fls_gpu.run(archive, taught.run.config, {"segment.peak_height": 170})
    counts = Session(other).counts()  # only the bars are that bright
    assert (counts["bar"]["person"], counts["dot"]["person"]) == (10, 0)


def test_another_programs_changes_are_noticed(taught):
    taught.store.rename_class("dot", "post")
    taught.catch_up()
    assert taught.counts()["post"]["person"] == 10 and taught.chooser.learner is None
    with pytest.raises(ArchiveError, match="no class 'dot'"):
        taught.label(np.array([0]), "dot")


def test_mass_labelling_spares_people_and_is_audited_and_undone_as_one(taught):
    catalogue = taught.catalogue
    taught.label(catalogue.rows([20_000_000]), "bar")  # the model disagrees
    action, work = taught.mass_label(0.5)
    assert sum(work) == 499
    labels = stored(taught.run)
    assert labels.loc[20_000_000].tolist() == ["bar", "person"]
    guessed = labels[labels["label_origin"] == "propagated"]
    assert guessed["label"].tolist() == [("dot", "bar")[i % 2] for i in guessed.index]

    assert (len(audit(taught.store).pending), audit(taught.store).interval) == (200, (0, 1))
    while len((page := taught.chooser.page(Query("audit"))).rows):
        taught.label(page.rows[2:], page.proposal, odd=page.rows[:2].tolist())
    found = audit(taught.store)
    assert (found.size, found.right + found.wrong, found.pending) == (499, 200, [])
    assert found.wrong == 520 - len(stored(taught.run)) >= 4
    taught.undo([action])
    assert sum(own["propagated"] for own in taught.counts().values()) == 0
    assert audit(taught.store) is None


def test_the_audits_interval_is_clopper_and_pearsons():
    assert Audit(1, 1000, 190, 10, []).interval == pytest.approx((0.9100, 0.9758), abs=1e-4)
    assert Audit(1, 1000, 200, 0, []).interval == pytest.approx((0.025 ** (1 / 200), 1))


def test_an_undone_mass_labelling_cannot_go_on(session):
    action = session.store.begin_mass("")
    session.store.undo(action)
    with pytest.raises(ArchiveError, match="undone"):
        session.store.extend(action, [Label(0, session.catalogue.spans(0), "dot", "propagated")])


def test_classify_propagates_above_a_confidence_in_place_of_the_last_time(taught, archive):
    from fls_gpu.classifiers import Examples, fit

    table = fls_gpu.read_segments(archive).dropna(subset="label")
    model = fit(Examples(table, "m"), "logistic", C=1.0)
    with pytest.raises(SettingsError, match="0 to 1"):
        propagate(archive, model, 90)
    propagate(archive, model, 0)
    table = fls_gpu.read_segments(archive)
    limit = table["confidence"].median()
    ((_, count),) = propagate(archive, model, limit)
    table = fls_gpu.read_segments(archive)
    assert (table["label_origin"][:20] == "person").all()
    rest = table[20:]
    assert rest["label"].fillna("").equals(rest["class"].where(rest["confidence"] >= limit, ""))
    assert 0 < count == (rest["label_origin"] == "propagated").sum() < 500
