"""What improves the fit of cosine.py. Each row but the last keeps the changes above it."""

from typing import Any

import numpy as np
from scipy.optimize import least_squares

import chaingrad as cg
from chaingrad import nn

x, x_test = np.split(np.random.default_rng(0).uniform(-np.pi, np.pi, 1100), [1000])
y, y_test = (np.cos(x) + 1) / 2, (np.cos(x_test) + 1) / 2


def trained(units: int, output: str | None, lr: float, epochs: int) -> nn.Model:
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


settings: dict[str, Any] = {"units": 12, "output": "sigmoid", "lr": 0.001, "epochs": 100}
changes = {
    "Keras's defaults": {},
    "learning rate 0.01": {"lr": 0.01},
    "500 epochs": {"epochs": 500},
    "a linear output": {"output": None},
    "48 units": {"units": 48},
}
models = {name: trained(**(settings := settings | change)) for name, change in changes.items()}
models["Levenberg-Marquardt, on the first 1-12-1"] = by_least_squares(models["Keras's defaults"])

errors = {
    name: model.evaluate(x_test, y_test, loss="mse")["loss"] for name, model in models.items()
}
print(f"{'change':42}test MSE")
for name, error in errors.items():
    print(f"{name:42}{error:.1e}")
