import tensorflow as tf


def make_loss():
    blend = 0.9

    def loss(student, teacher, labels):
        soft = tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(teacher), student)
        hard = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, student)
        return tf.reduce_mean(blend * soft + (1 - blend) * hard)

    def end_epoch():
        nonlocal blend
        blend *= 0.5

    return loss, end_epoch


criterion, end_epoch = make_loss()


def step(student, teacher, labels):
    return criterion(student, teacher, labels)


def inputs():
    for epoch in range(3):
        for batch in range(3):
            student, teacher = tf.unstack(tf.random.stateless_normal([2, 8, 4], [epoch, batch]))
            yield student, teacher, tf.range(8) % 4
        end_epoch()
