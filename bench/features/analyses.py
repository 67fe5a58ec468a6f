"""Each measure, `compare` and `fit`, beside NumPy, SciPy and scikit-learn. All read the file."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import stats

from features import Row, Task, Timed, best_of, run_of, write_model
from features.interfaces import Interfaces, output_of
from peers.arrays import Array
from workloads import built_in

# Units and trials. A trial has 40 frames at 10 Hz, and its window is the 15 after the first 10.
SIZES = [(110, 130), (2300, 900)]
LENGTH, WINDOW, BEFORE = 40, slice(10, 25), slice(0, 10)


def write_recording(units: int, trials: int) -> None:
    random = np.random.default_rng(0)
    kinds = np.arange(trials) % 2
    traces = random.standard_normal((units, trials, LENGTH), np.float32) / 2
    courses = np.sin(np.arange(15) / 5 * (1 + np.arange(units)[:, None] % 2))
    gains = random.normal(0.1, 0.2, (units, 2))[:, kinds]
    traces[:, :, WINDOW] += gains[:, :, None] * courses[:, None, :]
    traces += random.standard_normal((trials, 1), np.float32) / 20
    np.save("traces.npy", traces.reshape(units, -1))
    table = np.c_[4 * np.arange(trials) + 1, kinds, np.arange(trials) * 3 // trials]
    np.savetxt("events.csv", table, "%d", ",", header="time,kind,day", comments="")


class Trials:
    def __init__(self) -> None:
        _, self.kinds, self.days = np.loadtxt("events.csv", int, delimiter=",", skiprows=1).T
        traces = np.load("traces.npy")
        self.all = traces.reshape(len(traces), -1, LENGTH)
        self.binned = self.all[:, :, WINDOW]  # unit, trial, bin
        self.means = self.binned.mean(2)
        self.classes = [self.kinds == kind for kind in (0, 1)]

    def averages(self) -> Array:
        return np.stack([self.binned[:, own].mean(1) for own in self.classes], 1)

    def patterns(self, among: Array = True) -> Array:
        return np.stack([self.means[:, own & among].mean(1) for own in self.classes])


def average(t: Trials) -> float:
    [stats.sem(t.binned[:, own], 1) for own in t.classes]
    return float(t.averages().mean())


def responsive(t: Trials) -> float:
    rises = t.means - t.all[:, :, BEFORE].mean(2)
    passes = [
        (stats.wilcoxon(rises[:, own], axis=1).pvalue < 0.01) & (rises[:, own].mean(1) > 0.05)
        for own in t.classes
    ]
    return float(np.any(passes, 0).mean())


def selectivity(t: Trials) -> float:
    count, others = (own.sum() for own in t.classes)
    wins = stats.rankdata(t.means, axis=1)[:, t.classes[0]].sum(1) - count * (count + 1) / 2
    return float(np.abs(2 * wins / (count * others) - 1).mean())


def sparseness(t: Trials) -> float:
    rates = t.means.clip(0)
    both = [
        (1 - rates.mean(axis) ** 2 / (rates**2).mean(axis)) / (1 - 1 / rates.shape[axis])
        for axis in (0, 1)
    ]
    return float(both[0].mean())


def difference(t: Trials) -> float:
    def gap(first: Array, second: Array, axis: int) -> Array:
        return second.mean(axis) - first.mean(axis)

    samples = [t.means.mean(0)[own] for own in t.classes]
    return float(stats.permutation_test(samples, gap, n_resamples=100_000, batch=2000).statistic)


def correlation(t: Trials) -> float:
    def over_pairs(rows: Array) -> float:
        scaled = stats.zscore(rows, 1) / rows.shape[1] ** 0.5
        return float(((scaled.sum(0) ** 2).sum() - len(rows)) / len(rows) / (len(rows) - 1))

    over_pairs(t.averages().reshape(len(t.means), -1))
    return over_pairs(t.means - t.patterns().T[:, t.kinds])


def dimensionality(t: Trials) -> float:
    centred = (t.means - t.means.mean(1, keepdims=True)).astype(float)
    smaller = centred if len(centred) < centred.shape[1] else centred.T
    variances = np.linalg.eigvalsh(smaller @ smaller.T)
    return float(variances.sum() ** 2 / (variances**2).sum())


def stability(t: Trials) -> float:
    return float(
        np.corrcoef([t.patterns(t.days == day).ravel() for day in range(3)]).diagonal(1).mean()
    )


def decode(t: Trials) -> float:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    samples = stats.zscore(t.means.T)
    return float(cross_val_score(LogisticRegression(), samples, t.kinds, cv=5).mean())


def time(t: Trials) -> float:
    means = t.averages()
    weights = 1 / np.sqrt(((t.binned - means[:, t.kinds]) ** 2).sum((1, 2)))[:, None, None]
    own = (t.binned * weights).transpose(1, 2, 0)
    count = len(t.kinds) / 2
    others = (count * (means * weights).transpose(1, 2, 0)[t.kinds] - own) / (count - 1)
    fits = 2 * own @ others.transpose(0, 2, 1) - (others**2).sum(2)[:, None]
    return float((np.abs(fits.argmax(2) - np.arange(15)) <= 1).mean())


def tsne(t: Trials) -> float:
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors

    points = TSNE(max_iter=750, random_state=0).fit_transform(t.means.T)
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[1][:, 0]
    return float((t.kinds[nearest] == t.kinds).mean())


# With the value that must agree.
PEERS: dict[str, tuple[Callable[[Trials], float], str, str]] = {
    "average": (average, "response", "NumPy"),
    "responsive": (responsive, "responsive", "SciPy"),
    "selectivity": (selectivity, "selectivity", "SciPy"),
    "sparseness": (sparseness, "population_sparseness", "NumPy"),
    "difference": (difference, "difference", "SciPy"),
    "correlation": (correlation, "noise_correlation", "NumPy"),
    "dimensionality": (dimensionality, "dimensionality", "NumPy"),
    "similarity": (lambda t: float(np.corrcoef(t.patterns())[0, 1]), "similarity", "NumPy"),
    "stability": (stability, "stability", "NumPy"),
    "decode": (decode, "accuracy", "scikit-learn"),
    "time": (time, "soft_accuracy", "NumPy"),
    "tsne": (tsne, "neighbours_of_the_same_class", "scikit-learn"),
}


def time_peer(peer: Callable[[Trials], float]) -> Timed:
    import sklearn.linear_model
    import sklearn.manifold  # noqa: F401  # importing is not timed

    return best_of(lambda: peer(Trials()))


def simulations_alone(interfaces: Interfaces, units: int, trials: int, agents: int) -> Timed:
    model = built_in("networks/cued-population")
    model["parameters"]["units"] = units
    model["data"] = {"trial_class": [0, 1] * (trials // 2), "trial_frames": [LENGTH]}
    model["record"] = {"measure": {"of": "mean(scope.frame)", "at": "end"}}
    return interfaces.by_cpp(run_of(write_model(0, "", **model), agents=agents)), None


def rows(interfaces: Interfaces) -> Iterator[Row]:
    reading = {"rate": 10, "events": "events.csv", "label": "kind"}
    options = reading | {"window": [0, 1.5]}
    for units, trials in SIZES:
        write_recording(units, trials)
        size = f"{units} x {trials}"
        for name, (peer, value, library) in PEERS.items():
            task = Task("analyze", [name, "traces.npy"], options)
            yield Row(f"`{name}`, {size}", task, library, partial(time_peer, peer), 1, value, 0.05)
        for name in "reactivations", "mbtdr":
            yield Row(f"`{name}`, {size}", Task("analyze", [name, "traces.npy"], options))
    for units, trials in SIZES[0], (700, 300):
        write_recording(units, trials)
        size = f"{units} x {trials}"
        like = [f"--{key}={value}" for key, value in reading.items()]
        simulate = ["run", "cued-population", "--like=traces.npy", "--agents=2", "--force", *like]
        output_of([interfaces.command, *simulate])
        yield Row(
            f"`compare`, {size}", Task("compare", ["cued-population.h5", "traces.npy"], options)
        )
        free = {"tau": ["0.1 s", "2 s"], "response_1": ["0 Hz", "3 Hz"]}
        fitting = options | {"free": free, "generations": 2, "out": "fitted.json"}
        yield Row(
            f"`fit`, {size}",
            Task("fit", ["cued-population", "traces.npy"], fitting),
            "Its simulations alone",
            # Two searches of two generations of 8, the best, and the three that are tested.
            partial(simulations_alone, interfaces, units, trials, 2 * 2 * 8 + 1 + 3),
            floor=0,
        )
