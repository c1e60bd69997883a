"""What improves the fit of cosine.py. Each row changes one thing, unless it says otherwise."""

from typing import Any

import numpy as np
from scipy.optimize import least_squares

import chaingrad as cg
from chaingrad import nn

x, x_test = np.split(np.random.default_rng(0).uniform(-np.pi, np.pi, 1100), [1000])
y, y_test = (np.cos(x) + 1) / 2, (np.cos(x_test) + 1) / 2


def trained(
    units: int = 12, output: Any = "sigmoid", lr: Any = 0.001, epochs: int = 100
) -> nn.Model:
    model = nn.MLP([1, units, 1], "sigmoid", output, seed=0)
    optimizer = nn.Adam(model.parameters(), lr)
    model.fit(x, y, loss="mse", epochs=epochs, optimizer=optimizer, verbose=False)
    return model


def by_least_squares(model: nn.Model) -> nn.Model:
    start, rebuild = cg.flatten(model)

    def residuals(vector: Any) -> Any:
        return rebuild(vector)(x)[:, 0] - y

    result = least_squares(residuals, start, cg.jacobian(residuals), method="lm", max_nfev=300)
    return rebuild(result.x)


models = {
    "Keras's defaults": trained(),
    "a linear output": trained(output=None),
    "48 units": trained(units=48),
    "learning rate 0.01": trained(lr=0.01),
    "500 epochs": trained(epochs=500),
    "500 epochs, and a rate that falls from 0.03": trained(
        lr=lambda step: 0.03 * 0.9997**step, epochs=500
    ),
    "Levenberg-Marquardt, on the same 1-12-1": by_least_squares(trained()),
}
errors = {
    name: model.evaluate(x_test, y_test, loss="mse")["loss"] for name, model in models.items()
}
print(f"{'change':46}test MSE")
for name, error in errors.items():
    print(f"{name:46}{error:.1e}")
