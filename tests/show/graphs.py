"""Graphs that the picture tests share."""

import numpy as np

import chaingrad as cg
from chaingrad import nn

ODD_NAMES = [
    "w\\",
    "<a> <b>",
    r"\nu",
    "fc:w",
    "|x|",
    '"q"',
    "θ₁",
    "重み",
    "</script>",
    r"\N",
    "a&amp;b",
    "$%#_{^~",
]


def hidden_layer(units, samples=1):
    """The one-input network of scalars, and its parameters by name."""
    rng, values = np.random.default_rng(0), {}
    for name in [f"{p}_{i}" for p in ("w1", "θ1", "w2") for i in range(units)] + ["θ2"]:
        values[name] = cg.Value(rng.normal(), name=name)
    errors = []
    for k in range(samples):
        x, y = (
            cg.Value(v + k, name=name, requires_grad=False) for v, name in ((0.7, "x"), (0.3, "y"))
        )
        a1 = [cg.named(values[f"w1_{i}"] * x - values[f"θ1_{i}"], f"a1_{i}") for i in range(units)]
        u = [cg.named(cg.sigmoid(a), f"u_{i}") for i, a in enumerate(a1)]
        a2 = cg.named(sum(values[f"w2_{i}"] * u[i] for i in range(units)) - values["θ2"], "a2")
        errors.append((cg.named(cg.sigmoid(a2), "v") - y) ** 2)
    return cg.named(sum(errors[1:], errors[0]), "E"), values


def oddly_named():
    x = y = cg.Value(0.5, name=ODD_NAMES[0])
    for name in ODD_NAMES[1:]:
        y = cg.named(np.sin(y), name)
    return y, x


def huge(kind, size):
    x = y = cg.Value(1.0, name="x")
    if kind == "wide":
        return np.stack([np.sin(x * i) for i in range(size // 2)]).sum(), x
    if kind == "tangled":
        nodes, rng = [x], np.random.default_rng(0)
        for _ in range(size // 2):
            nodes.append(np.tanh(nodes[-1] + nodes[rng.integers(len(nodes))]))
        return nodes[-1], x
    for _ in range(size // 2):
        y = y * 0.5 + y * 0.5 if kind == "diamonds" else y * 0.5 + x
    return y, x


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def lstm(x, h, c, W, U, b):
    z = x @ W + h @ U + b
    i, f, o = (sigmoid(z[:, 4 * k : 4 * k + 4]) for k in range(3))
    g = np.tanh(z[:, 12:])
    c_next = f * c + i * g
    h_next = o * np.tanh(c_next)
    return h_next, c_next


def lstm_by_gates(p, x, h, c):
    i = cg.sigmoid(x @ p["Wi"] + h @ p["Ui"] + p["bi"])
    f = cg.sigmoid(x @ p["Wf"] + h @ p["Uf"] + p["bf"])
    o = cg.sigmoid(x @ p["Wo"] + h @ p["Uo"] + p["bo"])
    c = f * c + i * np.tanh(x @ p["Wg"] + h @ p["Ug"] + p["bg"])
    return o * np.tanh(c)


class Block(nn.Module):
    def __init__(self):
        self.first, self.second, self.mlp = (
            nn.LayerNorm(8),
            nn.LayerNorm(8),
            nn.MLP([8, 16, 8], seed=0),
        )
        self.query, self.key, self.value, self.out = (nn.Dense(8, 8, seed=i) for i in range(4))

    def forward(self, x):
        h = self.first(x)
        weights = cg.softmax(self.query(h) @ self.key(h).mT / 8**0.5)
        x = x + self.out(weights @ self.value(h))
        return x + self.mlp(self.second(x))


def classified(model, x):
    loss = nn.softmax_cross_entropy(model(x), np.arange(len(x)) % 10)
    loss.backward()
    return cg.draw(loss)


def cnn():
    layers = [
        nn.Conv2D(1, 8, 3, "relu"),
        nn.MaxPool2D(),
        nn.Conv2D(8, 16, 3, "relu"),
        nn.MaxPool2D(),
        nn.Flatten(),
    ]
    model = nn.Sequential(
        [*layers, nn.Dense(400, 32, "relu"), nn.Dropout(0.2), nn.Dense(32, 10)], seed=0
    )
    return classified(model, normal(4, 28, 28, 1))


def scalar_network():
    """2-4-1, with no names. Its first neuron is dead."""

    def neuron(xs, weights):
        return sum((cg.Value(w) * x for w, x in zip(weights, xs)), cg.Value(0.1))

    def loss(*xs):
        hidden = [neuron(xs, w).relu() for w in ([-1, 0.5], [0.7, -0.2], [0.3, -0.6], [1.1, 0.4])]
        return (neuron(hidden, [0.9, -0.8, 0.25, 1.5]) - 1) ** 2

    return cg.draw(loss(cg.Value(1.0, requires_grad=False), cg.Value(-2.0, requires_grad=False)))


def error(W1, W2, X, y):
    z = X @ W1
    h = np.tanh(z)
    p = h @ W2
    squares = (p - y) ** 2
    return np.mean(squares)


def slope_at_the_input(W1, W2, X, y):
    z = X @ W1
    h = np.tanh(z)
    dp = 2 * (h @ W2 - y) / len(y)
    dh = np.outer(dp, W2)
    dz = dh * (1 - z**2)
    return {"W1": X.T @ dz, "W2": h.T @ dp}


def checked(hand):
    return cg.check_gradient(error, hand, normal(3, 4), normal(4), normal(5, 3), normal(5))


GATES = {
    k + gate: normal(*shape) for gate in "ifog" for k, shape in zip("WUb", [(3, 4), (4, 4), (4,)])
}
STATE = normal(2, 3), normal(2, 4), normal(2, 4) / 2
NETWORKS = {
    "LSTM": lambda: cg.draw(lstm, *STATE, normal(3, 16), normal(4, 16), normal(16)),
    "LSTM by gates": lambda: cg.draw(lstm_by_gates, GATES, *STATE),
    "attention": lambda: cg.draw(Block(), normal(2, 5, 8)),
    "CNN": cnn,
    "MLP": lambda: classified(nn.MLP([64, 32, 10], seed=0), normal(16, 64)),
    "scalars": scalar_network,
    "report": lambda: cg.draw(checked(slope_at_the_input)),
}
