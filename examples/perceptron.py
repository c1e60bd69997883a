"""One perceptron computes OR or AND. XOR needs a second layer."""

import numpy as np

from chaingrad import nn

inputs = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
either = nn.Perceptron([0.5, 0.5], threshold=0.4)(inputs)
both = nn.Perceptron([0.5, 0.5], threshold=0.7)(inputs)
only_one = nn.Perceptron([1, -1], threshold=0.5)(np.column_stack([either, both]))

for name, gate in (("OR", either), ("AND", both), ("XOR", only_one)):
    print(f"{name:4}{gate:.0f}")
