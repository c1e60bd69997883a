"""A 1-12-1 network learns y = (cos x + 1)/2, with Keras's default settings."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import chaingrad as cg
from chaingrad import nn

x, x_test = np.split(np.random.default_rng(0).uniform(-np.pi, np.pi, 1100), [1000])
y, y_test = (np.cos(x) + 1) / 2, (np.cos(x_test) + 1) / 2

model = nn.MLP([1, 12, 1], activation="sigmoid", output="sigmoid", seed=0)
history = model.fit(x, y, loss="mse", epochs=100, validation_data=(x_test, y_test))
print(f"test MSE: {history['val_loss'][-1]:.4f}")

figure, panel = plt.subplots(layout="constrained")
panel.scatter(x_test, y_test, label="true")
panel.scatter(x_test, model.predict(x_test), marker="x", label="predicted")
panel.set(xlabel="x", ylabel="y")
panel.legend()

Path("out").mkdir(exist_ok=True)
figure.savefig("out/cosine.png")
cg.draw(model).save("out/network.png")
print("Wrote out/cosine.png and out/network.png")
