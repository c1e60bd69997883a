"""A convolutional network reads handwritten digits, and its first filters are plotted."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from chaingrad import nn

digits = load_digits()
images = digits.images[..., None] / 16  # (batch, height, width, channels)
x, x_test, y, y_test = train_test_split(
    images, digits.target, random_state=0, stratify=digits.target
)

model = nn.Sequential(
    [
        nn.Conv2D(1, 16, 3, "relu", padding="same"),
        nn.Conv2D(16, 32, 3, "relu"),
        nn.MaxPool2D(),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Dense(3 * 3 * 32, 10),
    ],
    seed=0,
)
model.summary()
optimizer = nn.Adam(model.parameters(), lambda step: 0.01 * 0.995**step)
model.fit(x, y, loss="softmax_cross_entropy", optimizer=optimizer, epochs=12, seed=0, verbose=False)
accuracy = (model.predict(x_test).argmax(1) == y_test).mean()
print(f"{accuracy:.1%} of {len(y_test)} held-out digits are right")

first = model.layers[0]
filters, responses = first.weight.data[:, :, 0], first(x_test[:1]).data[0]
largest = abs(filters).max()
figure, axes = plt.subplots(2, 16, figsize=(12, 2.1), layout="constrained")
for i, (above, below) in enumerate(axes.T):
    above.imshow(filters[..., i], cmap="RdBu", vmin=-largest, vmax=largest)
    below.imshow(responses[..., i], cmap="Greys", vmin=0, vmax=responses.max())
plt.setp(axes, xticks=[], yticks=[])
figure.suptitle(
    f"The first layer's filters (blue is positive), and what each sees in a {y_test[0]}"
)
Path("out").mkdir(exist_ok=True)
figure.savefig("out/filters.png")
