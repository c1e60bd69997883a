"""Networks: layers, losses, optimisers, training and saved weights."""

from chaingrad.nn.history import History
from chaingrad.nn.images import AvgPool2D, Conv2D, Flatten, MaxPool2D
from chaingrad.nn.layers import Dense, Dropout, Embedding, Perceptron
from chaingrad.nn.losses import (
    binary_cross_entropy,
    cross_entropy,
    huber,
    mae,
    mse,
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    sse,
)
from chaingrad.nn.model import Model
from chaingrad.nn.module import Module
from chaingrad.nn.normalization import BatchNorm, LayerNorm
from chaingrad.nn.optimizers import SGD, Adam, AdamW, Optimizer
from chaingrad.nn.sequential import MLP, Sequential, load

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "AvgPool2D",
    "BatchNorm",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "History",
    "LayerNorm",
    "MaxPool2D",
    "Model",
    "Module",
    "Optimizer",
    "Perceptron",
    "Sequential",
    "binary_cross_entropy",
    "cross_entropy",
    "huber",
    "load",
    "mae",
    "mse",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
    "sse",
]
