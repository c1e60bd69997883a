"""Graphs that the picture tests share."""

import numpy as np

import chaingrad as cg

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
