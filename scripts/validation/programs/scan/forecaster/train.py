import argparse

import tensorflow as tf

import series
from network.cell import GatedCell
from network.learner import Learner


def main():
    parser = argparse.ArgumentParser(description="Forecast the next value of noisy waves.")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--rate", type=float, default=0.2)
    arguments = parser.parse_args()

    tf.random.set_seed(4)
    learner = Learner(GatedCell(12))
    for step, (past, future) in enumerate(series.batches(arguments.steps, seed=4), start=1):
        loss = learner.update(past, future, arguments.rate / (1 + step / 100))
        if step % 50 == 0:
            print(f"step {step}: loss {loss.numpy():.5f}")
    past, future = next(series.batches(1, seed=5))
    print(f"held-out loss {learner.loss(past, future).numpy():.5f}")


if __name__ == "__main__":
    main()
