"""Model: a Module that can be fitted, evaluated and saved."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from chaingrad.core.arrays import Array
from chaingrad.core.ownership import data_of
from chaingrad.files import PathLike
from chaingrad.nn import checks, saving
from chaingrad.nn.accuracy import labels_in
from chaingrad.nn.data import (
    Fitted,
    as_inputs,
    as_samples,
    columns_of,
    in_order,
    input_width,
    refuse_to_cut,
)
from chaingrad.nn.history import History
from chaingrad.nn.losses import LOSSES
from chaingrad.nn.module import Module, evaluating, make_trainable
from chaingrad.nn.objective import EVALUATION_BATCH, Measure, Objective
from chaingrad.nn.optimizers import Optimizer
from chaingrad.nn.summary import Summary
from chaingrad.nn.training import Training, as_optimizer, refuse_computed_parameters
from chaingrad.tracing.tape import tape_of


class Model(Module):
    """A Module whose `forward` takes a batch. Subclass it to get `fit`, `predict` and `save`."""

    _rng: np.random.Generator | None = None
    _fitted = Fitted()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._fitted.x_columns and args:
            args = (in_order(args[0], self._fitted.x_columns, "x"), *args[1:])
        return super().__call__(*args, **kwargs)

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        loss: Measure,
        epochs: int,
        optimizer: str | Optimizer = "adam",
        batch_size: int = 32,
        validation_data: tuple[ArrayLike, ArrayLike] | None = None,
        metrics: Iterable[Measure] = (),
        patience: int | None = None,
        on_epoch: Callable[[int, dict[str, float]], Any] | None = None,
        seed: int | None = None,
        verbose: bool = True,
        trace: bool = False,
    ) -> History:
        """Train on shuffled batches, from the present weights. Ends in eval mode.

        Args:
            x: A row per sample. A 1-d array is one feature.
            y: Targets, class numbers or one-hot rows.
            loss: The name of one of nn's losses, or `loss(prediction, target)`.
            epochs: Passes over the data.
            optimizer: "sgd", "adam", "adamw", or an optimiser, which then keeps its state.
            batch_size: Samples per step.
            validation_data: `(x, y)` to evaluate after each epoch.
            metrics: "accuracy", "mae", "mse", or functions of `(prediction, target)`.
            patience: Stop after this many epochs without a lower validation loss (or training
                loss, if there is none), and restore the best weights.
            on_epoch: Called with the epoch, counted from 1, and its figures. True stops.
            seed: Fixes shuffling and dropout, in place of the model's seed.
            verbose: Show a progress bar; in a log, one closing line.
            trace: Record the step although the model or the loss has parts of your own. Built-in
                ones are always recorded.

        Examples:
            >>> model = nn.MLP([1, 8, 1], "tanh", seed=0)
            >>> history = model.fit([0, 1, 2], [0, 1, 4], loss="mse", epochs=3, verbose=False)
            >>> len(history["loss"])
            3
        """
        epochs, batch_size = (
            checks.count(epochs, "epochs", 0),
            checks.count(batch_size, "batch_size"),
        )
        patience = None if patience is None else checks.count(patience, "patience", 0)
        if on_epoch is not None and not callable(on_epoch):
            raise TypeError("on_epoch must be a function of (epoch, figures).")
        known = self._fitted
        fitted = Fitted(known.x_columns or columns_of(x), known.y_columns or columns_of(y))
        samples, validation = as_samples(self, x, y, fitted), None
        if validation_data is not None:
            if not isinstance(validation_data, tuple | list) or len(validation_data) != 2:
                raise ValueError("validation_data must be a pair (x, y).")
            validation = as_samples(self, *validation_data, fitted, "validation ")
        make_trainable(self)
        refuse_computed_parameters(self, samples[0])
        metrics = [metrics] if isinstance(metrics, str) else list(metrics or ())
        # One class alone, as in a last round of tuning, does not make the model forget the other.
        labels = labels_in(samples[1])
        labels = labels_in(samples[1], known.labels) if len(labels) == 1 else labels
        objective = Objective(loss, metrics, labels)
        for data in (samples, validation) if validation else (samples,):
            objective.check(self, *data)
        stepper = as_optimizer(optimizer, self)

        if seed is not None or self._rng is None:
            self._seed_all(np.random.default_rng(seed))
        assert self._rng is not None
        loss_name = next((name for name, f in LOSSES.items() if f is loss), loss)
        self._fitted = fitted._replace(
            labels=labels,
            loss=loss_name if isinstance(loss_name, str) else None,
            metrics=[metric for metric in metrics if isinstance(metric, str)],
        )
        training = Training(
            self, objective, stepper, samples, validation, batch_size, self._rng, trace
        )
        try:
            return training.run(epochs, patience, on_epoch, verbose)
        finally:
            self.eval().zero_grad()

    def predict(self, x: ArrayLike, *, batch_size: int = EVALUATION_BATCH) -> Array:
        """The outputs as NumPy, computed in batches, in eval mode and with no graph."""
        x = in_order(x, self._fitted.x_columns, "x")
        refuse_to_cut(self, x)
        if tape_of([x]):  # a program takes all its rows at once
            with evaluating(self):
                return self(x)  # type: ignore[no-any-return]
        rows, size = as_inputs(self, x), checks.count(batch_size, "batch_size")
        if rows.ndim == 1 and len(rows) == input_width(self):
            size = len(rows)  # one sample
        with evaluating(self):
            starts = range(0, max(len(rows), 1), size)
            return np.concatenate([data_of(self(rows[i : i + size])) for i in starts])

    def evaluate(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        loss: Measure | None = None,
        metrics: Iterable[Measure] | None = None,
    ) -> dict[str, float]:
        """The loss and the metrics by name. Both default to those that `fit` was given by name."""
        fitted = self._fitted
        if (loss := loss or fitted.loss) is None:
            raise ValueError('evaluate needs a loss, such as loss="mse": no fit has named one.')
        refuse_to_cut(self, x)
        objective = Objective(loss, fitted.metrics if metrics is None else metrics, fitted.labels)
        return objective.evaluate(self, *as_samples(self, x, y, fitted))

    def summary(self) -> str:
        """Print a table of the layers and their parameters, and return its text."""
        print(table := Summary(self))
        return table

    def save(self, path: PathLike) -> None:
        """Write the weights and the architecture as safetensors, atomically."""
        saving.save(self, path, self._fitted)

    def load_weights(self, path: PathLike) -> None:
        """Take the weights from a saved model of the same shape. On any error, none changes."""
        saved, own = saving.restore(self, path), self._fitted
        self._fitted = saved._replace(loss=own.loss, metrics=own.metrics) if any(saved) else own

    def _seed_all(self, rng: np.random.Generator) -> None:
        self._rng = rng
        modules = self.named_modules()
        for (_, module), stream in zip(modules, rng.spawn(len(modules))):
            module._seed(stream)
