"""Each measure against SciPy, scikit-learn or a planted answer."""

import numpy as np
import pytest
import scipy.stats
from conftest import get_error_message, hebbly, hebbly_json, write_events
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC


class Session:
    """Trials of 3 s at 10 Hz, with a response from 1 to 2 s."""

    def __init__(self, trials=60, units=12, classes=3, strength=0.2, seed=0):
        self.random = random = np.random.default_rng(seed)
        self.classes = random.permutation(np.arange(trials) % classes)
        self.days = np.arange(trials) * 2 // trials
        self.activity = random.normal(size=(trials, 30, units)) + random.normal(
            size=(trials, 30, 1)
        )
        self.tuning = random.normal(size=(classes, units))
        self.activity[:, 10:20] += strength * self.tuning[self.classes, None]

    def analyze(self, measure, *options, **columns):
        self.activity = self.activity.astype("f4").astype("f8")
        self.responses = self.activity[:, 10:20].mean(1)
        np.save("cells.npy", self.activity.reshape(-1, self.activity.shape[2]).T)
        times = 1 + 3 * np.arange(len(self.classes))
        events = write_events(time=times, kind=self.classes, day=self.days, **columns)
        common = ["cells.npy", "--rate=10", events, "--label=kind", "--window=0s,1s"]
        return hebbly_json("analyze", measure, *common, *options)

    def by_class(self, values):
        return np.array([values[self.classes == k].mean(0) for k in np.unique(self.classes)])


def close(expected):
    return pytest.approx(np.asarray(expected), rel=1e-9, abs=1e-12)


def test_averages():
    session = Session()
    found = session.analyze("average", "--bin=0.5", "--baseline=-1,0")
    binned = session.activity[:, 10:20].reshape(60, 2, 5, 12).mean(2)
    binned -= session.activity[:, :10].mean(1, keepdims=True)
    assert found["average"] == close(session.by_class(binned))
    assert found["standard_error"][1] == close(scipy.stats.sem(binned[session.classes == 1]))


@pytest.mark.parametrize(("trials", "ties"), [(60, False), (210, False), (90, True)])
def test_responsive_cells(trials, ties):
    session = Session(trials, strength=0.6)
    if ties:
        session.activity = 10 * session.activity.round()
    found = session.analyze("responsive")
    rises = session.responses - session.activity[:, :10].mean(1)
    p = np.array([scipy.stats.wilcoxon(rises[session.classes == k]).pvalue for k in range(3)])
    assert found["p"] == close(p)
    passes = (p < 0.01) & (session.by_class(rises) > 0.05)
    assert 0 < found["responsive"] == passes.any(0).mean()


def test_selectivity_sparseness_and_difference():
    session = Session(classes=2)
    found = session.analyze("selectivity")
    assert found["auroc"][1] == close(
        [roc_auc_score(session.classes, r) for r in session.responses.T]
    )
    rates = session.responses.clip(0)
    lifetime = (1 - rates.mean(0) ** 2 / (rates**2).mean(0)) / (1 - 1 / 60)
    assert session.analyze("sparseness")["lifetime_sparseness_by_unit"] == close(lifetime)
    groups = [session.responses[session.classes == k].mean(1) for k in range(2)]
    test = scipy.stats.permutation_test(
        groups, lambda a, b, axis: a.mean(axis) - b.mean(axis), rng=0
    )
    assert session.analyze("difference")["p"] == pytest.approx(test.pvalue, abs=0.03)


@pytest.mark.parametrize("units", [12, 100])
def test_correlations_dimensionality_similarity_and_stability(units):
    session = Session(units=units)
    found = session.analyze("correlation", "--pairs")
    means = session.by_class(session.responses)
    for name, samples in {
        "signal": session.by_class(session.activity[:, 10:20]).reshape(-1, units),
        "noise": session.responses - means[session.classes],
    }.items():
        pairs = np.corrcoef(samples.T)
        assert found[f"{name}_correlation_by_pair"] == close(pairs)
        assert found[f"{name}_correlation"] == close(pairs[np.triu_indices(units, 1)].mean())
    shares = PCA(svd_solver="full").fit(session.responses).explained_variance_ratio_
    assert session.analyze("dimensionality")["dimensionality"] == close(1 / (shares**2).sum())
    assert session.analyze("similarity")["similarity_by_pair"] == close(np.corrcoef(means))
    days = [
        [
            session.responses[(session.days == day) & (session.classes == k)].mean(0)
            for k in range(3)
        ]
        for day in range(2)
    ]
    assert session.analyze("stability")["stability"] == close(
        np.corrcoef(np.reshape(days, (2, -1)))[0, 1]
    )


@pytest.mark.parametrize(("units", "classes"), [(12, 2), (12, 4), (90, 3)])
@pytest.mark.parametrize("classifier", ["logistic", "svm"])
def test_decoders_make_scikit_learns_predictions(classifier, units, classes):
    session = Session(40, units, classes, strength=0.12)
    found = session.analyze("decode", "--folds=40", f"--classifier={classifier}")
    peer = LinearSVC(tol=1e-8, max_iter=10**5)
    if classifier == "logistic":
        peer = OneVsRestClassifier(LogisticRegression(tol=1e-8, solver="newton-cg"))
    predicted = cross_val_predict(peer, scale(session.responses), session.classes, cv=LeaveOneOut())
    assert found["confusion"] == confusion_matrix(session.classes, predicted).tolist()
    assert 1 / classes < found["accuracy"] < 1


def test_decoding_over_time_is_at_chance_outside_the_response():
    found = Session(150, strength=1).analyze("decode", "--bin=1", "--resamples=3")
    assert found["accuracy_over_time"] == [1]
    options = ["cells.npy", "--rate=10", "--events=events.csv", "--label=kind"]
    found = hebbly_json("analyze", "decode", *options, "--window=-1s,2s", "--bin=1s")
    assert found["accuracy_over_time"] == pytest.approx([1 / 3, 1, 1 / 3], abs=0.12)
    assert "accuracy" in hebbly("analyze", "decode", *options).stdout
    assert "kind" in get_error_message("analyze", "decode", *options[:3])
    assert '"decode"' in get_error_message("analyze", "decod", *options)


def test_tsne_keeps_neighbours_as_well_as_scikit_learns():
    session = Session(120, strength=0.5)
    ours = session.analyze("tsne")["map"]
    theirs = TSNE(method="exact").fit_transform(session.responses)
    kept = [trustworthiness(session.responses, np.array(points)) for points in (ours, theirs)]
    assert kept[0] == pytest.approx(kept[1], abs=0.01)


def test_planted_reactivations_are_found_with_their_class():
    session = Session(units=200, classes=2, strength=2)
    trials, kinds = np.arange(0, 60, 3), session.random.integers(2, size=20)
    session.activity[trials, 25] += session.tuning[kinds]
    found = session.analyze("reactivations")
    events = dict(zip(np.round(found["event_time"], 3), found["event_class"], strict=True))
    assert [events.get(3 * trial + 2.5) for trial in trials] == list(kinds)
    assert len(events) <= 24


def test_mbtdr_recovers_planted_ranks():
    session = Session(300, 80, classes=2, strength=0)
    random = session.random
    angle, idle = random.normal(size=(2, 300))
    session.activity = random.normal(size=(300, 30, 80))
    for values, rank in [(np.ones(300), 3), (scale(session.classes), 1), (scale(angle), 2)]:
        effect = random.normal(size=(10, rank)) @ random.normal(size=(rank, 80)) / 4
        session.activity[:, 10:20] += values[:, None, None] * effect
    found = session.analyze(
        "mbtdr", "--covariates=kind,angle,idle,kind*angle", angle=angle, idle=idle
    )
    assert found["rank"] == [3, 1, 2, 0, 0]
    assert min(found["decoding_correlation"][1:3]) > 0.98
    assert found["explained_variance"] == pytest.approx(
        1 - 1 / session.activity[:, 10:20].var(), abs=0.03
    )
    assert found["soft_accuracy_of_time"] > 0.9  # by chance, 0.28


def test_a_recording_with_no_trials_is_taken_frame_by_frame():
    frames = Session().activity[:20].reshape(600, 12).astype("f4")
    np.save("cells.npy", frames.T)
    found = hebbly_json("analyze", "correlation", "cells.npy", "--rate=10", "--pairs")
    assert found["noise_correlation_by_pair"] == close(np.corrcoef(frames.T))
    assert "--events" in get_error_message("analyze", "decode", "cells.npy", "--rate=10")


@pytest.mark.parametrize("units", [30, 59, 60, 300])
@pytest.mark.parametrize("noise", [0, 1e-3, 0.1])
def test_decoders_agree_with_scikit_learn_on_nearly_dependent_units(units, noise):
    session = Session(60, units, 2)
    latent = session.random.normal(size=(60, 6)) / np.arange(1, 7) + session.classes[:, None] / 5
    mixed = latent @ session.random.normal(size=(6, units))
    session.activity = noise * session.activity + mixed[:, None]
    for classifier, peer in {
        "svm": LinearSVC(dual=False, tol=1e-10, max_iter=10**4),
        "logistic": LogisticRegression(tol=1e-8, solver="newton-cg"),
    }.items():
        found = session.analyze("decode", "--folds=60", f"--classifier={classifier}")
        samples = scale(session.responses)
        predicted = cross_val_predict(peer, samples, session.classes, cv=LeaveOneOut())
        assert found["confusion"] == confusion_matrix(session.classes, predicted).tolist()


def test_the_printed_confusion_matrix_has_a_row_for_each_true_class():
    expected = Session(40, strength=0.1).analyze("decode", "--folds=40")["confusion"]
    assert expected != np.transpose(expected).tolist()
    options = ["--rate=10", "--events=events.csv", "--label=kind", "--window=0s,1s", "--folds=40"]
    table = hebbly("analyze", "decode", "cells.npy", *options).stdout.split("true by predicted")[1]
    assert np.loadtxt(table.splitlines()[1:4])[:, 1:].tolist() == expected
