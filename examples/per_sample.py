"""Each sample's own gradient, by vmap. The largest norms point to the labels that are wrong."""

import numpy as np
from sklearn.datasets import make_blobs

import chaingrad as cg
from chaingrad import nn

x, y = make_blobs(200, centers=[[-2, 0], [2, 0], [0, 3]], cluster_std=0.5, random_state=0)
spoiled = [3, 50, 120]
y[spoiled] = (y[spoiled] + 1) % 3

model = nn.MLP([2, 8, 3], "tanh", seed=0)
model.fit(x, y, loss="softmax_cross_entropy", epochs=100, seed=0, verbose=False)


def loss(model: nn.Module, sample: np.ndarray, label: np.ndarray) -> cg.Value:
    return nn.softmax_cross_entropy(model(sample[None]), label[None])


gradients = cg.vmap(cg.grad(loss), in_axes=(None, 0, 0))(model, x, y)
norms = np.sqrt(sum((g.reshape(len(x), -1) ** 2).sum(1) for g in gradients.parameters()))
suspects = np.sort(np.argsort(norms)[-3:])
print(f"the median norm is {np.median(norms):.2f}")
print("samples", suspects, "have norms", norms[suspects].round(1))
