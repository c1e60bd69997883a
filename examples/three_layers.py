"""A three-layer network by hand: each layer computes a = x·W + b."""

import numpy as np

import chaingrad as cg

x = np.array([2, 1])
W1, b1 = cg.Value([[0.1, 0.3, 0.5], [0.2, 0.4, 0.6]]), cg.Value([0.1, 0.2, 0.3])
W2, b2 = cg.Value([[0.1, 0.4], [0.2, 0.5], [0.3, 0.6]]), cg.Value([0.1, 0.2])
W3, b3 = cg.Value([[0.1, 0.3], [0.2, 0.4]]), cg.Value([0.1, 0.2])

a1 = x @ W1 + b1
z1 = cg.sigmoid(a1)
a2 = z1 @ W2 + b2
z2 = cg.sigmoid(a2)
a3 = z2 @ W3 + b3
y = cg.softmax(a3)
loss = -np.log(y[1])
loss.backward()

print("y =", y.data)
print(f"loss = -log y[1] = {loss:.8f}")
for name, bias in (("b3", b3), ("b2", b2), ("b1", b1)):
    print(f"gradient of {name}:", bias.grad)
