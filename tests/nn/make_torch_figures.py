"""Writes torch_figures.json, which test_against_torch.py reads. Needs the `bench` extra."""

import json
from pathlib import Path

import numpy as np

RNG = np.random.default_rng(7)
X, UPSTREAM, TARGET = (2 * RNG.normal(size=(3, 4, 3))).round(2)
SOFT = np.array([[0.2, 0.3, 0.5], [1, 0, 0], [0, 0.5, 0.5], [0.9, 0.05, 0.05]])
LABELS = np.array([2, 0, 1, 1])
IMAGES, FILTERS = RNG.normal(size=(2, 5, 6, 2)).round(2), RNG.normal(size=(3, 2, 2, 3)).round(2)
OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "clip_norm": 0.5}),
    ("AdamW", {"lr": 0.1}),
]


def main():
    import torch
    from torch.nn import functional as F

    target, soft, labels = map(torch.tensor, (TARGET, SOFT, LABELS))
    batch_norm = torch.nn.BatchNorm1d(3, dtype=torch.float64)
    functions = {
        "gelu": lambda x: F.gelu(x, approximate="tanh"),
        "leaky_relu": F.leaky_relu,
        "Dense": lambda x: torch.tanh(F.linear(x, target[:3].T, target[3])),
        "LayerNorm": torch.nn.LayerNorm(3, dtype=torch.float64),
        "BatchNorm": batch_norm,
        "BatchNorm, eval": lambda x: batch_norm.eval()(x),
        "sse": lambda x: F.mse_loss(x, target, reduction="sum"),
        "mse": lambda x: F.mse_loss(x, target),
        "mae": lambda x: F.l1_loss(x, target),
        "huber": lambda x: F.huber_loss(x, target),
        "labels": lambda x: F.cross_entropy(x, labels),
        "rows": lambda x: F.cross_entropy(x, soft),
        "binary": lambda x: F.binary_cross_entropy_with_logits(x, soft),
        "mse, none": lambda x: F.mse_loss(x, target, reduction="none"),
        "huber, sum": lambda x: F.huber_loss(x, target, reduction="sum"),
        "labels, sum": lambda x: F.cross_entropy(x, labels, reduction="sum"),
        "labels, none": lambda x: F.cross_entropy(x, labels, reduction="none") @ target[:, 0],
        "binary, none": lambda x: F.binary_cross_entropy_with_logits(x, soft, reduction="none"),
        "Embedding": lambda x: F.embedding(labels, x),
    }
    figures = {}
    for name, f in functions.items():
        x = torch.tensor(X, requires_grad=True)
        y = f(x)
        y.backward(torch.tensor(UPSTREAM) if y.ndim else None)
        figures[name] = [y.tolist(), x.grad.tolist()]
    on_images = {
        "Conv2D": lambda x, w: F.conv2d(x, w, target[0]),
        "Conv2D, same": lambda x, w: F.conv2d(x, w, target[0], padding="same"),
        "Conv2D, strided": lambda x, w: F.conv2d(x, w, target[0], stride=(2, 3), padding=1),
        "MaxPool2D": lambda x, w: F.max_pool2d(F.conv2d(x, w, target[0]).relu(), 2),
        "MaxPool2D, overlapping": lambda x, w: F.max_pool2d(F.conv2d(x, w, target[0]), (2, 3), 1),
        "AvgPool2D": lambda x, w: F.avg_pool2d(F.conv2d(x, w, target[0]), 3, 2),
        "BatchNorm, images": lambda x, w: F.batch_norm(F.conv2d(x, w), None, None, training=True),
    }
    for name, f in on_images.items():
        x, w = (torch.tensor(each, requires_grad=True) for each in (IMAGES, FILTERS))
        y = f(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)).permute(0, 2, 3, 1)
        torch.sin(y).sum().backward()
        figures[name] = [y.tolist(), x.grad.tolist(), w.grad.tolist()]
    for name, settings in OPTIMIZERS:
        x = torch.tensor(X, requires_grad=True)
        own = {key: value for key, value in settings.items() if key != "clip_norm"}
        optimizer = getattr(torch.optim, name)([x], **own)
        for _ in range(5):
            optimizer.zero_grad()
            torch.sin(x * target).sum().backward()
            if "clip_norm" in settings:
                torch.nn.utils.clip_grad_norm_([x], settings["clip_norm"])
            optimizer.step()
        figures[f"{name} {settings}"] = x.tolist()
    lines = [f"{json.dumps(name)}: {json.dumps(figure)}" for name, figure in figures.items()]
    Path(__file__).with_name("torch_figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
