"""Programs for `check` whose values agree or nearly so, or whose cause takes an experiment."""

PADDED = """
        embed = tf.keras.layers.Embedding(9, 4, mask_zero=True, embeddings_initializer="ones")
"""
REGULARIZED = """
        class Sparse(tf.keras.layers.Layer):
            def call(self, x):
                self.add_loss(tf.reduce_sum(tf.abs(x)))
                return x
        layer = Sparse()
"""
# Each has its findings, and pieces of their text.
UNSAFE = {
    "mask_of_an_argument": (
        """
        pool = tf.keras.layers.GlobalAveragePooling1D()
        def step(batch): return pool(batch["rows"])
        def inputs():
            rows = tf.random.normal([2, 3, 4]) * [[[1.0], [1.0], [0.0]]]
            return [({"rows": tf.keras.layers.Masking()(rows)},)] * 4
        """,
        ["differs graph"],
        ["Keras mask", "`mask=`"],
    ),
    "mask_of_a_result": (
        PADDED
        + """
        def step(words): return embed(words)
        def inputs(): return [(tf.constant([[i + 1, 0]]),) for i in range(4)]
        """,
        ["differs graph"],
        ["result carries a Keras mask"],
    ),
    "loss_left_in_a_layer": (
        REGULARIZED + "        def step(x): return layer(x)",
        ["side-effect graph"],
        ["`Sparse` layer adds a loss"],
    ),
    "other_objects_returned": (
        "count = tf.Variable(0)\ndef step(x): return {'y': x + 1, 'state': count, 'name': 'a'}",
        ["raises xla", "differs graph", "differs graph"],
        ["is a Python string", "is a variable"],
    ),
    "seed_changed_once": (
        """
        def step(x): return tf.nn.dropout(x, 0.5)
        def inputs():
            for i in range(6):
                if i % 3 == 0: tf.random.set_seed(i)
                yield (tf.ones(32),)
        """,
        ["differs graph"],
        ["in call 4", "keeps the global seed"],
    ),
    "same_seed_before_each_call": (
        """
        def step(x): return x + tf.random.normal([3])
        def inputs():
            for _ in range(4):
                tf.random.set_seed(5)
                yield (tf.ones(3),)
        """,
        ["differs xla"],
        ["draws new random numbers", "XLA ignores it"],
    ),
    "shuffle_of_changing_rows": (
        """
        tf.random.set_seed(3)
        def step(x):
            rows = tf.data.Dataset.from_tensor_slices(x).shuffle(50)
            return rows.batch(50).get_single_element()
        def inputs(): return [(tf.range(50.0) + i,) for i in range(4)]
        """,
        ["raises xla", "differs graph"],
        ["every call shuffles alike", "rows = tf.data"],
    ),
    "stateless_draw_beside_a_stateful_one": (
        """
        def step(x):
            fixed = tf.random.stateless_normal([3], [1, 2])
            return tf.random.uniform([3]), x + fixed
        """,
        ["differs xla"],
        ["result[1]", "other numbers for the same seed", "fixed = "],
    ),
    "gradient_under_xla": (
        "def step(x): return tf.where(x > 0.0, tf.sqrt(x), 0.0)\n"
        "def inputs(): return [(tf.constant([-1.0, 2.0 + i]),) for i in range(4)]",
        ["differs xla"],
        ["the gradient for `x`", "is nan", "tf.where"],
    ),
    "gradient_in_a_graph": (
        """
        weight = tf.Variable(2.0)
        def step(x): return x * (weight if tf.executing_eagerly() else tf.stop_gradient(weight))
        """,
        ["differs graph"],
        ["the gradient for variable 1 is None"],
    ),
    "weight_decay_on_an_idle_weight": (
        """
        weights = [tf.Variable(1.0), tf.Variable(1.0)]
        def step(x):
            with tf.GradientTape() as tape:
                loss = weights[0] * x[0] if x[0] >= 0 else weights[1] * x[0]
            for weight, gradient in zip(weights, tape.gradient(loss, weights)):
                if gradient is not None: weight.assign_sub(0.1 * (gradient + weight))
            return loss
        """,
        ["differs graph"],
        ["Eager calls with zeros"],
    ),
    "order_of_nested_keys": (
        """
        def step(pair): return tf.concat(list(pair[0].values()), 0)
        def inputs():
            a, b = tf.zeros(1), tf.ones(1)
            return [([{"a": a, "b": b}],), ([{"b": b, "a": a}],)] * 2
        """,
        ["differs graph"],
        ["order of a dict's keys"],
    ),
    "numpy_argument": (
        """
        def step(x): return tf.constant(2.0 if isinstance(x, np.ndarray) else 1.0) * x
        def inputs(): return [(np.ones(2, "float32"),)] * 4
        """,
        ["differs graph"],
        ["turns NumPy arguments into tensors"],
    ),
    "python_counter_in_a_traced_loop": (
        """
        import itertools
        def step(x):
            doubled = 2 * x
            numbers, total = itertools.count(1), x
            for _ in tf.range(3):
                factor = float(next(numbers))
                total = total + factor * doubled
            return total
        """,
        ["differs graph"],
        ["first whose value differs", "factor = float", "tracing itself"],
    ),
    "flag_tested_by_identity": (
        """
        def step(x):
            seen, total = False, tf.constant(0.0)
            for value in x:
                if seen is False: total += 1.0
                seen = True
            return total
        """,
        ["differs graph"],
        ["`if not flag`", "if seen is False"],
    ),
    "tape_around_a_dataset": (
        """
        weight, rows = tf.Variable(2.0), tf.data.Dataset.from_tensor_slices([1.0, 2.0])
        def step(x):
            loss = x[0]
            with tf.GradientTape() as tape:
                for row in rows: loss += weight * row
            return loss, tape.gradient(loss, weight)
        """,
        ["raises xla", "differs graph"],
        ["Open the tape inside"],
    ),
    "loss_that_finds_the_logits": (
        """
        loss = tf.keras.losses.sparse_categorical_crossentropy
        def step(x): return loss(tf.constant([0]), tf.raw_ops.Softmax(logits=[[0.0, 40.0 + x[0]]]))
        """,
        ["differs graph"],
        ["from_logits=True"],
    ),
    "grappler_reorders": (
        "def step(x): return (x * 1e-30 * 1e-30) * 1e30 * 1e30",
        ["differs graph"],
        ["once Grappler"],
    ),
    "grappler_makes_it_raise": (
        """
        def step(x):
            chance = tf.sigmoid(x + 50)
            return tf.debugging.check_numerics(tf.math.log(1 - chance + 1e-9), "loss")
        """,
        ["raises graph"],
        ["runs once Grappler", "disable_meta_optimizer"],
    ),
    "first_line_under_xla": (
        """
        def step(x):
            shifted = x + 1
            picked = tf.gather(shifted, [0, 1]) * tf.cast(tf.cast(x[0] + 3e9, tf.int32), tf.float32)
            return picked / 2
        """,
        ["differs xla"],
        ["first whose value differs", "picked = "],
    ),
    "model_replaced_and_flag_changed": (
        """
        model, phase = tf.keras.layers.ReLU(), "train"
        def step(x): return model(x) * (1.0 if phase == "train" else 2.0)
        def inputs():
            global model, phase
            yield from [(tf.ones(2),)] * 2
            model, phase = tf.keras.layers.ReLU(max_value=0.1), "test"
            yield from [(tf.ones(2),)] * 2
        """,
        ["differs graph", "differs graph"],
        ["whenever `model` is replaced", "Pass `phase` as an argument"],
    ),
    "wide_integer_and_double": (
        """
        def step(ids, x, offset, rate): return ids + offset, x * rate
        def inputs():
            ids, x = tf.ones(2, tf.int64), tf.ones(2, tf.float64)
            return [(ids, x, i, 0.1 * i) for i in range(1, 6)]
        """,
        ["retrace graph offset", "retrace graph rate"],
        ["tf.constant(offset, tf.int64) and tf.constant(rate, tf.float64)", "Measured: 1 trace"],
    ),
    "helper_needs_a_double": (
        """
        @tf.function
        def scaled(x, by): return x * by
        def step(x): return scaled(tf.cast(x, tf.float64), 0.1 * float(x[0]))
        """,
        ["raises graph", "retrace eager by"],
        ["tf.constant(by, tf.float64)"],
    ),
    "xla_recompiles_under_the_remedy": (
        """
        @tf.function(jit_compile=True)
        def step(x): return tf.tanh(x)
        def inputs(): return [(tf.ones(n),) for n in range(1, 7)]
        """,
        ["retrace graph x", "xla-recompile xla x"],
        ["Once it stops retracing: XLA compiled 6 times"],
    ),
    "iterator_with_a_default": (
        "rows = iter(tf.data.Dataset.range(2))\n"
        "def step(x): return next(rows, tf.constant(-1, tf.int64))",
        ["raises graph"],
        ["get_next_as_optional"],
    ),
    "loop_unrolled_by_keras": (
        """
        layer = tf.keras.layers.SimpleRNN(2, unroll=True)
        def step(x): return layer(x)
        def inputs(): return [(tf.ones([1, 32, 2]),)] * 4
        """,
        ["unrolled-loop graph"],
        ["in a library is copied into the graph 32 times", "return layer(x)", "unroll=False"],
    ),
}
# These look like the ones above, and have no fault.
LOOKALIKES = {
    "mask_that_hides_nothing": PADDED
    + """
        def step(words): return embed(words)
        def inputs(): return [(tf.constant([[i + 1, 2]]),) for i in range(4)]
    """,
    "losses_read_inside": REGULARIZED + "        def step(x): return layer(x) + sum(layer.losses)",
    "result_of_an_assignment": "v = tf.Variable(0.0)\ndef step(x): return v.assign_add(x[0])",
    "decorated_and_returns_a_number": "@tf.function\ndef step(x): return x + 1, 3",
    "shuffle_without_a_seed": """
        def step(x):
            rows = tf.data.Dataset.from_tensor_slices(x).shuffle(3).batch(3)
            return tf.sort(rows.get_single_element())
    """,
    "deep_model_with_dropout": """
        layers = [tf.keras.layers.Dense(3, use_bias=False) for _ in range(31)]
        model = tf.keras.Sequential([tf.keras.Input([3]), tf.keras.layers.Dropout(0.2), *layers])
        def step(x): return tf.nn.softmax(model(x[None], training=True))
    """,
    "gradient_that_is_nan_eagerly": "def step(x): return tf.norm(x - x) + tf.sqrt(x)",
}
