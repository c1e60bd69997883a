"""A first program, run with no extras and no Graphviz, and then type-checked."""

from pathlib import Path
from typing import assert_type

import numpy as np

import chaingrad as cg
from chaingrad import nn

x = np.linspace(-1, 1, 64)
model = nn.MLP([1, 8, 1], "tanh", seed=0)
history = model.fit(x, x**2, loss="mse", epochs=5000)
assert history["loss"][-1] < history["loss"][0]
model.save("model.safetensors")
assert np.array_equal(nn.load("model.safetensors").predict(x), model.predict(x))

assert cg.check_gradient(np.sin, np.sin, 1.0).verdict == "fail"

w = cg.Value([0.5, -1.0], name="w")
y = assert_type(cg.sigmoid(2 * w - 1).sum(), cg.Value)
loss: cg.Value = np.sum(cg.sigmoid(np.ones((3, 2)) @ w) ** 2)
loss.backward()
print(cg.explain(y, wrt=w))
for suffix in (".svg", ".png", ".html"):
    cg.draw(loss).save(Path("graph").with_suffix(suffix))
    assert Path(f"graph{suffix}").stat().st_size > 1000

for needs_an_extra in (history.plot, cg.trace(np.sin, 1.0).compile):
    try:
        needs_an_extra()
    except ImportError as error:
        print(error)
    else:
        raise AssertionError("no extra should be installed")
