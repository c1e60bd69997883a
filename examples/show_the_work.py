"""One neuron's error: its graph, a page that steps through it, and the chain rule."""

from pathlib import Path

import chaingrad as cg

w, theta = cg.Value(0.8, name="w"), cg.Value(0.3, name="θ")
x = cg.Value(1.5, name="x", requires_grad=False)
a = cg.named(w * x - theta, "a")
v = cg.named(cg.sigmoid(a), "v")
E = cg.named((v - 1) ** 2, "E")
E.backward()

print(cg.explain(E, wrt=w))

Path("out").mkdir(exist_ok=True)
for path in ("out/graph.svg", "out/graph.png", "out/graph.html"):
    cg.draw(E).save(path)
    print("Wrote", path)
