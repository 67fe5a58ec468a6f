"""Each algorithm's identities, on a 5-7-6-3 network in float64, against NumPy."""

import gzip
import json
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import hebbly, needs_datasets

ALGORITHMS = [
    "backpropagation",
    "feedback-alignment",
    "direct-feedback-alignment",
    "dendritic-error-propagation",
    "equilibrium-propagation",
    "predictive-coding",
    "prospective-configuration",
    "deep-feedback-control",
]
X = np.random.default_rng(0).normal(size=(4, 5))
LABELS = np.array([0, 2, 1, 2])


class Network:
    """One update of gradient descent on one batch of all the examples."""

    def __init__(self, algorithm, activation="tanh", layers=(5, 7, 6, 3), x=X, labels=LABELS):
        np.save("x.npy", x)
        np.save("y.npy", labels)
        Path("net.json").unlink(missing_ok=True)
        data = ["--data=x.npy", "--labels=y.npy", "--test-data=x.npy", "--test-labels=y.npy"]
        form = [f"--layers={','.join(map(str, layers))}", f"--activation={activation}"]
        hebbly("new", "net", f"--from={algorithm}", "--optimiser=gradient_descent", *form, *data)
        self.model = json.loads(Path("net.json").read_text())
        self.model["parameters"] |= {"epochs": 1, "input_mean": 0, "input_sd": 1}
        del self.model["protocol"][-1]["phases"][1:]
        self.x, self.target = x, np.eye(layers[-1])[labels]
        self.names = [f"W{layer}" for layer in range(1, len(layers))]

    def start(self, **weights):
        for name, weight in weights.items():
            if isinstance(weight, np.ndarray):
                np.save(f"{name}.npy", weight)
                self.model["data"][f"given_{name}"], weight = f"{name}.npy", f"given_{name}"
            self.model["projections"][name]["weight"] = weight
        return self

    def run(self, also=(), **settings):
        """Keeps the weights from before the update, and returns the updates."""
        names = [*self.model["projections"], *also]
        self.model["record"] = {name.replace(".", "_"): {"of": name, "at": "end"} for name in names}
        Path("net.json").write_text(json.dumps(self.model))
        options = [f"--set={name}={value}" for name, value in settings.items()]
        hebbly("run", "net.json", "--sweep=rate=0,1", "--precision=f64", "--force", *options)
        with h5py.File("net.h5") as file:
            both = {name: file[name]["value"][:, 0] for name in self.model["record"]}
        self.before = {name: values[0] for name, values in both.items()}
        self.change = {name: values[1] - values[0] for name, values in both.items()}
        self.weights = [self.before[name] for name in self.names]
        return [self.change[name] for name in self.names]

    def rates(self, weights=None, f=np.tanh):
        rates = [self.x]
        *hidden, last = weights or self.weights
        for weight in hidden:
            rates.append(f(rates[-1] @ weight.T))
        return [*rates, rates[-1] @ last.T]

    def squared_error(self, weights):
        return ((self.rates(weights)[-1] - self.target) ** 2).sum(1).mean() / 2

    def cross_entropy(self, weights, f=np.tanh):
        u = self.rates(weights, f)[-1]
        return (np.log(np.exp(u).sum(1)) - (u * self.target).sum(1)).mean()


def descent(loss, weights):
    """Minus the gradient, by a complex step, which is a finite difference with no cancellation."""
    slopes = [np.zeros(weight.shape) for weight in weights]
    for layer, slope in enumerate(slopes):
        for place in np.ndindex(slope.shape):
            moved = [weight.astype(complex) for weight in weights]
            moved[layer][place] += 1e-20j
            slope[place] = -loss(moved).imag / 1e-20
    return slopes


def distance(found, expected):
    found, expected = (np.concatenate([a.ravel() for a in each]) for each in (found, expected))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_converges(distances, order, last):
    """Over settings that fall tenfold."""
    assert np.log10(distances[-2] / distances[-1]) == pytest.approx(order, abs=0.15)
    assert distances[-1] < last


@pytest.mark.parametrize("softmax", [0, 1])
def test_backpropagation_descends_the_loss(softmax):
    net = Network("backpropagation")
    updates = net.run(softmax=softmax)
    loss = net.cross_entropy if softmax else net.squared_error
    assert distance(updates, descent(loss, net.weights)) < 1e-12


def test_feedback_alignment_is_backpropagation_with_transposed_weights():
    net = Network("feedback-alignment")
    updates = net.run()
    true = descent(net.cross_entropy, net.weights)
    assert distance(updates[-1:], true[-1:]) < 1e-12
    assert distance(updates[:1], true[:1]) > 0.5
    assert distance(net.start(B1=net.weights[1].T, B2=net.weights[2].T).run(), true) < 1e-12


def test_direct_feedback_alignment():
    shallow = [Network(name, layers=(5, 7, 3)).run() for name in ALGORITHMS[1:3]]
    assert distance(*shallow) < 1e-14

    net = Network("direct-feedback-alignment", "linear")
    net.run()
    _, w2, w3 = net.weights
    true = descent(lambda weights: net.cross_entropy(weights, lambda u: u), net.weights)
    assert distance(net.start(B1=w2.T @ w3.T, B2=w3.T).run(), true) < 1e-12

    for name, moved in [(ALGORITHMS[2], {"W1", "b1", "b2", "b3"}), (ALGORITHMS[0], {"b3"})]:
        net = Network(name).start(W1=0, W2=0, W3=0)
        net.run()
        assert {name for name, change in net.change.items() if change.any()} == moved


def test_dendritic_error_propagation():
    net = Network("dendritic-error-propagation")
    net.run()
    _, w2, w3 = net.weights
    feedback = Network("feedback-alignment").start(B1=net.before["B1"], B2=net.before["B2"]).run()

    def distances(limit):
        names = ["mix_output", "mix_hidden", "mix_interneuron"]
        return [distance(net.run(**dict.fromkeys(names, mix)), limit) for mix in (0.1, 0.01)]

    net = Network("dendritic-error-propagation")
    assert_converges(distances(feedback), 2, 1e-3)
    net.start(B1=w2.T, B2=w3.T)
    assert_converges(distances(descent(net.cross_entropy, net.weights)), 2, 1e-3)

    net.model["blocks"]["assign_credit"].insert(0, "output.error = 0")
    net.run()
    assert not any(change.any() for change in net.change.values())


def test_equilibrium_propagation_descends_the_cost_at_the_fixed_point():
    def cost(weights):
        states = [np.zeros((4, len(weight))) for weight in weights]
        for _ in range(60):
            rates = [X, *(1 / (1 + np.exp(-state)) for state in states)]
            above = [*(r @ w for r, w in zip(rates[2:], weights[1:], strict=True)), 0]
            states = [
                rates[k + 1] * (1 - rates[k + 1]) * (rates[k] @ weights[k].T + above[k])
                for k in range(3)
            ]
        return ((states[-1] - net.target) ** 2).sum(1).mean() / 2

    net = Network("equilibrium-propagation", "sigmoid")
    smooth = {"low": -99, "high": 99, "free_steps": 200, "nudged_steps": 200, "either_sign": 0}
    updates = {beta: net.run(beta=beta, **smooth) for beta in (0.01, -0.01, 0.001, -0.001)}
    true = descent(cost, net.weights)
    assert_converges([distance(updates[beta], true) for beta in (0.01, 0.001)], 1, 2e-3)
    centred = [
        [(a + b) / 2 for a, b in zip(updates[beta], updates[-beta], strict=True)]
        for beta in (0.01, 0.001)
    ]
    assert_converges([distance(each, true) for each in centred], 2, 2e-6)


def test_predictive_coding_tends_to_backpropagation_and_equals_it_on_time():
    net = Network("predictive-coding")
    updates = [net.run(variance=s, relaxation_steps=1000, discount=1) for s in (100, 1000)]
    true = descent(net.squared_error, net.weights)
    assert_converges([distance(each, true) for each in updates], 1, 5e-3)
    for steps in range(3):
        updates = net.run(variance=1, first_stride=1, discount=1, relaxation_steps=steps)
        assert distance([updates[2 - steps]], [true[2 - steps]]) < 1e-12


def test_generative_predictive_coding_settles_and_descends_its_energy():
    net = Network("generative-predictive-coding", "linear", x=X[:1], labels=LABELS[1:2])
    net.names = ["U1", "U2"]
    updates = net.run(["h1.u", "h2.u"], relaxation_steps=20000)
    u1, u2 = net.weights
    r, top = net.before["h1_u"], net.before["h2_u"]
    settled = np.linalg.solve(u1.T @ u1 + (1 / 10 + 1) * np.eye(7), u1.T @ X[0] + u2 @ top / 10)
    assert distance([r], [settled]) < 1e-10

    def half_energy(u):
        lower = ((X[0] - u[0] @ r) ** 2).sum() + 0.2 * (u[0] ** 2).sum()
        upper = ((r - u[1] @ top) ** 2).sum() + 0.2 * (u[1] ** 2).sum()
        return (lower + upper / 10) / 2

    assert distance(updates, descent(half_energy, net.weights)) < 1e-12


@pytest.mark.parametrize(
    ("algorithm", "settings", "first", "second", "alignment"),
    [
        (
            "prospective-configuration",
            {"tolerance": 1e-20},
            0.933333,
            [0.911111, 1.044444],
            0.986129,
        ),
        ("backpropagation", {"softmax": 0}, 0.8, [0.8, 1], 0.874157),
    ],
)
def test_the_example_of_song_et_al(algorithm, settings, first, second, alignment):
    net = Network(algorithm, "linear", (1, 1, 2), np.ones((1, 1)), np.array([1])).start(W1=1, W2=1)
    w1, w2 = (1 + 0.2 * update.ravel() for update in net.run(**settings))
    assert [*w1, *w2] == pytest.approx([first, *second], abs=1e-6)
    assert -(w1 * w2 - 1)[0] / np.linalg.norm(w1 * w2 - 1) == pytest.approx(alignment, abs=1e-6)


def test_relaxation_never_raises_the_energy():
    net = Network("prospective-configuration")
    energies = []
    for steps in (0, 1, 2, 5, 20):
        net.run(["energy"], relaxation_steps=steps, discount=1, first_stride=0.1)
        energies.append(net.before["energy"])
    assert np.all(np.diff(energies) < 0)


def test_deep_feedback_control_settles_where_the_formula_says():
    net = Network("deep-feedback-control", x=X[:1], labels=LABELS[1:2])

    def control(step, leak):
        net.run(["output.control"], target_step=step, leak=leak, softmax=0, control_steps=300)
        return net.before["output_control"] / step

    controls = [control(step, 0.01) for step in (0.01, 0.001)]
    _, w2, w3 = net.weights
    _, y1, y2, output = (rates[0] for rates in net.rates())
    feedback = np.vstack([net.before["Q1"], net.before["Q2"], np.eye(3)])
    assert distance([feedback], [np.vstack([w2.T @ w3.T, w3.T, np.eye(3)])]) < 1e-14
    j2 = w3 * (1 - y2**2)
    j1 = j2 @ w2 * (1 - y1**2)
    jacobian, error = np.hstack([j1, j2, np.eye(3)]), net.target[0] - output
    expected = np.linalg.solve(jacobian @ feedback + 0.01 * np.eye(3), error)
    assert_converges([distance([each], [expected]) for each in controls], 1, 1e-3)

    # With the transposed Jacobian as feedback, the leak leads from Gauss-Newton to the gradient.
    del net.model["protocol"][0]
    net.start(Q1=j1.T, Q2=j2.T)
    assert distance([jacobian.T @ control(1e-5, 0)], [np.linalg.pinv(jacobian) @ error]) < 1e-4
    assert distance([1e4 * control(1e-5, 1e4)], [error]) < 1e-3


def write_idx(name, array, code, dtype):
    header = struct.pack(f">BBBB{array.ndim}I", 0, 0, code, array.ndim, *array.shape)
    data = header + array.astype(dtype).tobytes()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "generative-predictive-coding"])
@pytest.mark.parametrize("layers", ["6,3", "6,21,17,3"])
@pytest.mark.simulates_long
def test_each_learns_a_users_data_that_is_sorted_by_class(algorithm, layers):
    labels = np.repeat([0, 1, 2], 101)
    points = 3 * np.eye(3, 6)[labels] + np.random.default_rng(1).normal(size=(303, 6)) / 2
    write_idx("x.idx.gz", (500 + 40 * points).reshape(-1, 2, 3), 0x0B, ">i2")
    write_idx("y.idx", labels, 0x08, "u1")
    Path("models").mkdir()
    data = ["--data=x.idx.gz", "--labels=y.idx", f"--layers={layers}"]
    hebbly("new", "models/net", f"--from={algorithm}", *data)
    hebbly("run", "models/net.json", "--set=batch=10", "--set=rate=0.005")
    with h5py.File("net.h5") as file:
        assert file["test_error"]["value"][0, -1] < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--layers=5"], "limits are 2"),
        (["--layers=784,0,10"], "--layers"),
        (["--layers=100,10"], "784 inputs"),
        (["--activation=tan"], '"tanh"'),
        (["--data=x.npy"], "--labels"),
        (["--data=x.npy", "--labels=x.npy"], "one column"),
        (["--data=x.npy", "--labels=half.npy"], "half.npy: row 0"),
        (["--data=x.npy", "--labels=y.npy", "--layers=5,2"], "5 inputs and 3 classes"),
        (["--data=x.npy", "--labels=y.npy", "--test-labels=y.npy"], "--test-data"),
        (["--data=cut.idx", "--labels=y.npy"], "cut short"),
        (["--data=dataset:none.npy", "--labels=y.npy"], "HEBBLY_DATA"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(options, cause):
    np.save("x.npy", X)
    np.save("y.npy", LABELS)
    np.save("half.npy", LABELS + 0.5)
    write_idx("cut.idx", X, 0x0E, ">f8")
    Path("cut.idx").write_bytes(Path("cut.idx").read_bytes()[:-1])
    assert cause in hebbly("new", "net", "--from=backpropagation", *options, status=2).stderr
    assert not Path("net.json").exists()


@needs_datasets
@pytest.mark.parametrize("name", ["variational-autoencoder", "barlow-twins"])
def test_every_matrix_of_the_deep_unsupervised_models_has_the_right_gradient(name):
    hebbly("new", "net", f"--from={name}")
    model = json.loads(Path("net.json").read_text())
    learnt = [name for name, projection in model["projections"].items() if "use" in projection]
    model["parameters"] |= {
        "moved": -1,
        "by": 0,
        "epochs": 1,
        "updates": 1,
        "rate": 0,
        "examples": 200,
    }
    for number, name in enumerate(learnt):
        projection = model["projections"][name]
        projection["state"] = {"way": "normal()"}
        projection["weight"] = f"{projection['weight']} + (moved == {number}) * by * {name}.way"
        model["record"][name] = {"of": f"10 * sum({name}.way * {name}.first)", "at": "end"}
    Path("net.json").write_text(json.dumps(model))
    moved = ",".join(map(str, range(len(learnt))))
    hebbly("run", "net.json", "--precision=f64", f"--sweep=moved={moved}", "--sweep=by=-1e-7,1e-7")
    with h5py.File("net.h5") as file:
        differences = np.diff(file["loss"]["value"][:].reshape(-1, 2)).ravel() / 2e-7
        slopes = [file[name]["value"][2 * k : 2 * k + 2].mean() for k, name in enumerate(learnt)]
    assert slopes == pytest.approx(differences, rel=1e-5)
