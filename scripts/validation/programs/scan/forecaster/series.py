import numpy as np

WINDOW = 8


def batches(count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        phase = rng.uniform(0, 6.28, size=(32, 1))
        speed = rng.uniform(0.2, 0.6, size=(32, 1))
        waves = np.sin(phase + speed * np.arange(WINDOW + 1))
        waves = (waves + rng.normal(0, 0.05, waves.shape)).astype("float32")
        yield waves[:, :-1], waves[:, -1:]
