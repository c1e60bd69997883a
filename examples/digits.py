"""Handwritten digits with a 64-64-10 network, beside scikit-learn with the same settings.

The data is scikit-learn's copy of the UCI optical digits set, by E. Alpaydin and C. Kaynak.
"""

import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from chaingrad import nn

pixels, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(pixels / 16, labels, test_size=0.25, random_state=0)

ours, theirs = [], []
for seed in range(5):
    model = nn.MLP([64, 64, 10], output="softmax", seed=seed)
    history = model.fit(
        x, y, loss="cross_entropy", epochs=50, metrics=["accuracy"],
        validation_data=(x_test, y_test), verbose=False,
    )  # fmt: skip
    ours.append(history["val_accuracy"][-1])
    peer = MLPClassifier([64], alpha=0, batch_size=32, max_iter=50, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # it would like more than 50 epochs
        theirs.append(peer.fit(x, y).score(x_test, y_test))
print(f"mean accuracy: chaingrad {np.mean(ours):.2%}, MLPClassifier {np.mean(theirs):.2%}")

Path("out").mkdir(exist_ok=True)
history.plot().savefig("out/digits.png")
print("Wrote out/digits.png")
