"""A GAN learns a mixture of four Gaussians. Its step, with two optimisers, is recorded whole."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import chaingrad as cg
from chaingrad import nn

rng = np.random.default_rng(0)
CENTRES, STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]), 4000


def mixture(n: int) -> np.ndarray:
    return CENTRES[rng.integers(4, size=n)] + 0.1 * rng.normal(size=(n, 2))


def noise(n: int) -> np.ndarray:
    return rng.normal(size=(n, 4))


def rate(step: int) -> float:
    return 0.004 * (1 - step / STEPS)


generator = nn.MLP([4, 32, 32, 2], "leaky_relu", seed=0)
critic = nn.MLP([2, 32, 32, 1], "leaky_relu", seed=1)
for_generator = nn.Adam(generator.parameters(), rate, betas=(0.5, 0.99))
for_critic = nn.Adam(critic.parameters(), rate, betas=(0.5, 0.99))


def step(real: np.ndarray, z: np.ndarray) -> None:
    fake = generator(z)
    for_critic.zero_grad()
    (cg.softplus(-critic(real)) + cg.softplus(critic(fake.detach()))).mean().backward()
    for_critic.step()
    for_generator.zero_grad()
    cg.softplus(-critic(fake)).mean().backward()
    for_generator.step()


recorded = cg.trace(step, mixture(128), noise(128))  # random numbers go in as arguments
for _ in range(STEPS):
    recorded(mixture(128), noise(128))

samples = generator.predict(noise(1000))
shares = (np.linalg.norm(samples[:, None] - CENTRES, axis=-1) < 0.3).mean(0)
print("share of the samples near each centre:", shares)

figure, axes = plt.subplots(figsize=(5, 5))
axes.scatter(*mixture(1000).T, s=6, color="0.7", label="real")
axes.scatter(*samples.T, s=6, label="generated")
axes.legend()
Path("out").mkdir(exist_ok=True)
figure.savefig("out/gan.png")
