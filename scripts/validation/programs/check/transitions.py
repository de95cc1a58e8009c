import dataclasses

import tensorflow as tf

critic = tf.Variable(tf.random.stateless_normal([4, 1], [3, 3]))


@dataclasses.dataclass(eq=False)
class Transition:
    state: tf.Tensor
    reward: tf.Tensor
    following: tf.Tensor


def step(transition):
    target = transition.reward + 0.9 * transition.following @ critic
    error = target - transition.state @ critic
    critic.assign_add(0.01 * tf.transpose(transition.state) @ error)
    return tf.reduce_mean(tf.square(error))


def inputs():
    for i in range(10):
        state, following = tf.unstack(tf.random.stateless_normal([2, 16, 4], [i, 1]))
        yield (Transition(state, state[:, :1], following),)
