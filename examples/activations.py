"""Step, sigmoid and ReLU from -5 to 5, each with its slope."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import chaingrad as cg

figure, panels = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
for panel, activation in zip(panels, (cg.step, cg.sigmoid, cg.relu)):
    x = cg.Value(np.linspace(-5, 5, 501))
    y = activation(x)
    y.sum().backward()
    panel.plot(x.data, y.data, label="value")
    panel.plot(x.data, x.grad, "--", label="slope")
    panel.set(title=activation.__name__, xlabel="x")
panels[0].legend()

Path("out").mkdir(exist_ok=True)
figure.savefig("out/activations.png")
print("Wrote out/activations.png")
