"""Trains a classifier on three spirals. Try `tfspeedup scan examples/train.py --patch fix.diff`."""

import argparse
import math

import numpy as np
import tensorflow as tf

CLASSES = 3
BATCH_SIZE = 32


def spirals(count, random):
    labels = random.integers(CLASSES, size=count)
    radius = random.uniform(0.1, 1, count)
    angle = 4 * radius + labels * 2 * np.pi / CLASSES + random.normal(0, 0.25, count)
    points = radius[:, None] * np.stack([np.sin(angle), np.cos(angle)], axis=1)
    return points.astype("float32"), labels


def train_step(model, points, labels, rate):
    with tf.GradientTape() as tape:
        logits = model(points, training=True)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    weights = model.trainable_variables
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(rate * gradient)
    return loss


def train_epoch(model, points, labels, rates, random):
    losses = []
    for rate in rates:
        rows = random.choice(len(points), BATCH_SIZE)
        losses.append(train_step(model, points[rows], labels[rows], rate))
    return np.mean(losses)


def accuracy(model, points, labels):
    return np.mean(tf.argmax(model(points), axis=1).numpy() == labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--steps", type=int, default=150, help="per epoch")
    options = parser.parse_args()

    tf.keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    training, held_out = spirals(4000, random), spirals(1000, random)
    hidden = [tf.keras.layers.Dense(32, "tanh") for _ in range(2)]
    model = tf.keras.Sequential([tf.keras.Input([2]), *hidden, tf.keras.layers.Dense(CLASSES)])

    total = options.epochs * options.steps
    rates = [0.15 * (1 + math.cos(math.pi * step / total)) for step in range(total)]
    for epoch in range(options.epochs):
        these = rates[epoch * options.steps : (epoch + 1) * options.steps]
        loss = train_epoch(model, *training, these, random)
        print(f"epoch {epoch + 1}: loss {loss:.4f}, accuracy {accuracy(model, *held_out):.1%}")


if __name__ == "__main__":
    main()
