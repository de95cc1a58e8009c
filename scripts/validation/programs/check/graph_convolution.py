import tensorflow as tf

kernel = tf.Variable(tf.random.stateless_normal([5, 3], [1, 1]))


def step(adjacency, nodes):
    return tf.nn.relu(tf.sparse.sparse_dense_matmul(adjacency, nodes @ kernel))


def inputs():
    for size in range(4, 14):
        ring = [[i, (i + 1) % size] for i in range(size)]
        adjacency = tf.SparseTensor(ring, tf.ones([size]), [size, size])
        yield adjacency, tf.random.stateless_normal([size, 5], [size, 2])
