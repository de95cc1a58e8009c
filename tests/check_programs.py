"""Programs for `check`, each with its findings as "kind mode [argument]"."""

FAULTY = {
    "python_int_in_dict": (
        """
        def step(batch): return batch["x"] * batch["scale"]
        def inputs(): return [({"x": tf.ones(3), "scale": i},) for i in range(6)]
        """,
        ["retrace graph batch['scale']"],
        "tf.constant(batch['scale'], tf.float32)",
    ),
    "keyword_float": (
        """
        def step(x, **options): return x * options["rate"]
        def inputs(): return [((tf.ones(3),), {"rate": 0.5**i}) for i in range(5)]
        """,
        ["retrace graph rate"],
        "tf.constant(rate)",
    ),
    "endless_step_number": (
        """
        import itertools
        def step(x, number): return x + tf.cast(number, tf.float32)
        def inputs(): return ((tf.ones(2), number) for number in itertools.count())
        """,
        ["retrace graph number", "leak graph"],
        "tf.constant(number)",
    ),
    "numpy_shapes": (
        """
        def step(rows): return tf.reduce_sum(rows, 0)
        def inputs(): return (np.ones([n, 2], "float32") for n in range(1, 6))
        """,
        ["retrace graph rows"],
        "input_signature=[tf.TensorSpec([None, 2], tf.float32)]",
    ),
    "shape_that_python_reads": (
        """
        def step(x): return x * (x.shape[0] or 0)
        def inputs(): return [(tf.ones(n),) for n in range(1, 6)]
        """,
        ["retrace graph x"],
        "No remedy was measured",
    ),
    "growing_list": (
        """
        def step(ids): return tf.reduce_sum(ids)
        def inputs(): return [(list(range(n)),) for n in range(1, 6)]
        """,
        ["retrace graph ids"],
        "tf.constant(ids)",
    ),
    "dtypes": (
        """
        def step(x): return x + x
        def inputs(): return [(tf.ones(2, t),) for t in ("float32", "float64", "int32", "int64")]
        """,
        ["retrace graph x"],
        "one dtype",
    ),
    "new_objects": (
        """
        class Config: scale = 2.0
        def step(x, config): return x * config.scale
        def inputs(): return [(tf.ones(2), Config()) for _ in range(5)]
        """,
        ["retrace graph config"],
        "typing.NamedTuple",
    ),
    "counter_on_self": (
        """
        class Trainer:
            steps = 0
            def step(self, x):
                self.steps += 1
                return x
        step = Trainer().step
        """,
        ["side-effect graph"],
        "tf.Variable",
    ),
    "print": ("def step(x):\n    print('called')\n    return x", ["side-effect graph"], "tf.print"),
    "python_random": ("def step(x): return x + random.random()", ["differs graph"], "tf.random"),
    "numpy_noise_behind_dropout": (
        "def step(x): return tf.nn.dropout(x + np.random.rand(), 0.5)",
        ["differs graph"],
        "tf.random",
    ),
    "clock": ("def step(x): return x + time.time() % 1", ["differs graph"], "tf.timestamp"),
    "frozen_global": (
        """
        rate = 1.0
        def step(x): return x * rate
        def inputs():
            global rate
            for _ in range(5):
                rate /= 2
                yield (tf.ones(2),)
        """,
        ["differs graph"],
        "tf.Variable",
    ),
    "lost_update": (
        """
        total = tf.Variable(0.0)
        def step(x):
            if tf.executing_eagerly(): total.assign_add(1.0)
            return x
        """,
        ["differs graph"],
        "tf.executing_eagerly",
    ),
    "none_gradient": (
        """
        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x if x[0] > 99 else tf.ones(3)
            return tape.gradient(y, x)
        """,
        ["differs graph"],
        "unconnected_gradients",
    ),
    "numpy_call": ("def step(x): return x.numpy().sum()", ["raises graph"], "tf.py_function"),
    "layer_per_call": (
        "def step(x): return tf.keras.layers.Dense(1)(x[None])",
        ["raises graph", "leak eager"],
        "Create variables",
    ),
}

COSTLY = {
    "xla_per_shape": (
        """
        @tf.function(input_signature=[tf.TensorSpec([None])])
        def step(x): return tf.reduce_sum(tf.tanh(x))
        def inputs(): return [(tf.ones(n),) for n in range(1, 6)]
        """,
        ["xla-recompile xla x"],
        "Pad",
    ),
    "xla_drops_assert": (
        """
        def step(x):
            tf.debugging.assert_less(x, 6.5)
            return x
        """,
        ["differs xla"],
        "jit_compile",
    ),
    "xla_refuses": ("def step(x): return tf.strings.as_string(x)", ["raises xla"], "jit_compile"),
    "unrolled_helper": (
        """
        def smooth(x):
            for _ in range(40): x = tf.tanh(x)
            return x
        def step(x): return smooth(x)
        """,
        ["unrolled-loop graph"],
        "tf.range",
    ),
    "fallback": (
        """
        def histogram(row): return tf.histogram_fixed_width(row, [0.0, 9.0])
        def step(x): return tf.vectorized_map(histogram, tf.stack([x, x]))
        """,
        ["raises xla", "eager-traces eager", "pfor-fallback graph"],
        "HistogramFixedWidth",
    ),
}

HEALTHY = {
    "flags_and_last_batch": """
        def step(x, training, mask=None): return x * 2 if training else x
        def inputs():
            calls = [(tf.ones([4, 2]), i % 2 == 0) for i in range(5)]
            return [*calls, (tf.ones([4, 2]), True, tf.ones(4)), (tf.ones([3, 2]), True)]
    """,
    "tensorflow_randomness": "def step(x): return tf.nn.dropout(x + tf.random.normal([3]), 0.5)",
    "set_up_once": """
        cache = {}
        def step(x):
            if not cache:
                print("building")
                cache["w"] = tf.Variable(2.0)
            parts = []
            for i in range(3): parts.append(x * cache["w"] + i)
            return tf.add_n(parts)
    """,
    "dataset_and_keras_dropout": """
        print("loading")
        model = tf.keras.Sequential([tf.keras.layers.Dense(4), tf.keras.layers.Dropout(0.5)])
        optimizer = tf.keras.optimizers.Adam()
        def step(x, y):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
            return loss
        def inputs():
            rows = tf.random.normal([10, 2]), tf.ones([10, 1])
            return tf.data.Dataset.from_tensor_slices(rows).batch(4)
        if __name__ == "__main__": raise SystemExit("ran as a script")
    """,
    "decorated_method": """
        class Scaler(tf.Module):
            @tf.function
            def apply(self, x):
                for _ in tf.range(100): x = x * 0.99
                return x
        step = Scaler().apply
    """,
}

# Each has its findings, and pieces of their text. The first few are in the quick suite.
SUBTLE = {
    "frozen_rate_behind_dropout": (
        """
        drop = tf.keras.layers.Dropout(0.1)
        def step(x): return drop(x + tf.random.normal([64]), training=True)
        def inputs():
            for i in range(4):
                drop.rate = 0.1 + 0.2 * i
                yield (tf.ones(64),)
        """,
        ["differs graph"],
        ["`drop.rate`", "program.py:7"],
    ),
    "helper_retraces": (
        """
        @tf.function
        def shifted(x, by): return x + by
        def step(x): return shifted(x, float(x[0]))
        """,
        ["retrace eager by"],
        ["`shifted`", "Measured: 1 trace"],
    ),
    "leak": (
        """
        kept = []
        def keep(x):
            kept.append(np.ones(25_000, "float32"))
            return x
        def step(x): return tf.numpy_function(keep, [x], tf.float32)
        """,
        ["raises xla", "leak eager", "leak graph"],
        ["`kept`", "100 kB"],
    ),
    "frozen_below_the_tolerance": (
        """
        decay = 1.0
        def step(x): return tf.nn.dropout(x, 0.1) * decay
        def inputs():
            global decay
            for _ in range(4):
                decay *= 0.99999
                yield (tf.ones(8),)
        """,
        ["differs graph"],
        ["traced anew", "`decay`"],
    ),
    "tiny_entry_frozen_out_of_sight": (
        """
        class Meter(tf.Module):
            _trace = 1e-9
        meter = Meter()
        def step(x): return x * [1.0, meter._trace]
        def inputs():
            for i in range(4):
                meter._trace = 1e-9 * (i + 1)
                yield (tf.ones(2),)
        """,
        ["differs graph"],
        ["traced anew"],
    ),
    "flag_of_a_layer_in_a_model": (
        """
        norm = tf.keras.layers.BatchNormalization()
        model = tf.keras.Sequential([tf.keras.Input([2]), norm])
        def step(x): return model(x, training=True)
        def inputs():
            for i in range(4):
                norm.trainable = i < 2
                yield (tf.eye(2),)
        """,
        ["differs graph"],
        ["`norm.trainable`", "return model(x"],
    ),
    "equal_op_seeds": (
        "def step(x): return tf.random.normal([3], seed=1) - tf.random.normal([3], seed=1)",
        ["differs graph"],
        ["the same numbers", "another seed"],
    ),
    "seed_set_inside": (
        "def step(x):\n    tf.random.set_seed(1)\n    return x + tf.random.uniform([3])",
        ["differs graph"],
        ["tf.random.set_seed(1)", "stateless"],
    ),
    "unrepeatable_python": (
        "import uuid\ndef step(x): return x + uuid.uuid4().int % 1000",
        ["differs graph"],
        ["No cause was found"],
    ),
    "helper_freezes_a_global": (
        """
        gain = 1.0
        @tf.function
        def amplify(x): return x * gain
        def step(x): return amplify(x) + 1
        def inputs():
            global gain
            for gain in (1.0, 2.0, 3.0, 4.0): yield (tf.ones(2),)
        """,
        ["differs graph"],
        ["`amplify`", "`gain`"],
    ),
    "helper_decorated_anew": (
        "def step(x): return tf.function(lambda y: tf.tanh(y))(x)",
        ["retrace eager", "eager-traces eager"],
        ["decorated anew"],
    ),
    "helper_recompiles": (
        """
        @tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None])])
        def total(values): return tf.reduce_sum(tf.tanh(values))
        def step(n): return total(tf.ones(n))
        def inputs(): return [(tf.constant([n]),) for n in range(1, 6)]
        """,
        ["xla-recompile eager values", "xla-recompile graph n"],
        ["`total`"],
    ),
    "retracing_hides_frozen_state": (
        """
        scale = 1.0
        def step(x): return x * scale
        def inputs():
            global scale
            for scale in (1.0, 2.0, 3.0, 4.0, 5.0): yield (tf.ones(int(scale)),)
        """,
        ["retrace graph x", "differs graph"],
        ["Once it stops retracing", "`scale`"],
    ),
    "variable_changed_by_caller_and_shapes": (
        """
        scale = tf.Variable(1.0)
        def step(x): return x * scale
        def inputs():
            for n in range(1, 6):
                scale.assign(n)
                yield (tf.ones(n),)
        """,
        ["retrace graph x"],
        ["input_signature", "Measured: 1 trace"],
    ),
    "dropped_write_beside_changing_state": (
        """
        epoch = 0
        def step(x):
            rows = tf.TensorArray(tf.float32, 1, element_shape=[2])
            rows.write(0, x + 0 * epoch)
            return rows.stack()
        def inputs():
            global epoch
            for epoch in range(4): yield (tf.ones(2),)
        """,
        ["differs graph"],
        ["array = array.write"],
    ),
    "summary_step": (
        """
        import tempfile
        tf.summary.create_file_writer(tempfile.mkdtemp()).set_as_default()
        def step(x): return tf.summary.write("x", x)
        def inputs():
            for i in range(4):
                tf.summary.experimental.set_step(i)
                yield (tf.ones([]),)
        """,
        ["raises xla", "differs graph"],
        ["default summary step"],
    ),
    "objects_with_varying_fields": (
        """
        class Sample:
            def __init__(self, n): self.rows = tf.ones([n, 2])
            def total(self): return tf.reduce_sum(self.rows)
        def step(sample): return sample.total()
        def inputs(): return [(Sample(n),) for n in range(1, 6)]
        """,
        ["retrace graph sample"],
        ["NamedTuple", "Sample(rows=tf.TensorSpec([None, 2]", "Measured: 1 trace"],
    ),
    "nested_sparse_signature": (
        """
        def step(batch): return tf.sparse.reduce_sum(batch["ids"]) + batch["pair"][0]
        def inputs():
            for n in range(1, 6):
                pair = tf.ones(n), tf.experimental.Optional.from_value(1.0)
                yield ({"ids": tf.sparse.from_dense(tf.eye(n, 3)), "pair": pair},)
        """,
        ["raises xla", "retrace graph batch['ids']", "retrace graph batch['pair'][0]"],
        ["tf.SparseTensorSpec([None, 3]", "tf.OptionalSpec", "Measured: 1 trace"],
    ),
    "under_another_decorator": (
        """
        calls = []
        def counting(function):
            def wrapper(*args):
                calls.append(None)
                return function(*args)
            return wrapper
        @counting
        @tf.function
        def step(x, rate): return x * rate
        def inputs(): return [(tf.ones(2), 0.5**i) for i in range(5)]
        """,
        ["retrace graph rate"],
        ["Measured: 1 trace"],
    ),
    "late_layer": (
        """
        heads = [tf.keras.layers.Dense(1) for _ in range(2)]
        def step(x, which): return heads[which](x)
        def inputs(): return [(tf.ones([1, 2]), i % 2) for i in range(4)]
        """,
        ["raises graph"],
        ["call 2", "build every layer"],
    ),
    "caught_op_error": (
        """
        def step(x):
            try: return tf.debugging.check_numerics(1 / x, "")
            except tf.errors.InvalidArgumentError: return x
        """,
        ["raises graph"],
        ["try block"],
    ),
}

STURDY = {
    "chaotic_training": """
        layers = tf.keras.layers
        blocks = [[layers.Dense(32), layers.BatchNormalization(), layers.ReLU()] for _ in range(4)]
        model = tf.keras.Sequential([tf.keras.Input([8]), *sum(blocks, []), layers.Dense(1)])
        optimizer = tf.keras.optimizers.Adam(0.01)
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(x, training=True) - x[:, :1]) ** 2)
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
            return loss
        def inputs(): return [(tf.random.normal([16, 8]),) for _ in range(8)]
    """,
    "sampling_of_every_kind": """
        generator = tf.random.Generator.from_seed(1)
        def step(x):
            choice = tf.random.categorical(x[None], 4)
            noise = generator.normal([3]) + tf.random.truncated_normal([3])
            return choice, tf.random.shuffle(x + noise), tf.random.uniform([5], 0, 9, tf.int32)
    """,
    "global_seed": """
        tf.random.set_seed(0)
        def step(x): return tf.add_n([x + tf.random.normal([3]) for _ in range(8)])
    """,
    "state_that_changes_nothing": """
        epoch = 0
        def step(x): return tf.nn.gelu(x) if epoch >= 0 else x
        def inputs():
            global epoch
            for epoch in range(4): yield (tf.range(-9.0, 9.0),)
    """,
    "gamma_draws": "def step(x): return tf.random.gamma([200], 1.0 + x[0])",
    "dropout_in_some_calls": """
        def step(x, training): return tf.nn.dropout(x, 0.5) if training else x
        def inputs(): return [(tf.ones(32), i < 3) for i in range(6)]
    """,
    "helper_and_large_temporaries": """
        @tf.function
        def double(x): return 2 * x
        def step(x): return double(x) + tf.reduce_sum(tf.ones([500, 500]))
    """,
}
