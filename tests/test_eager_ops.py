"""What is stored of eager ops, on real TensorFlow."""

import dataclasses
import math

from support import measure, program

from tfspeedup.asv.export import _cell
from tfspeedup.engine.progress import Progress
from tfspeedup.features.run.old_records import complete_records
from tfspeedup.output.as_json import mode_json
from tfspeedup.records.store import read_records
from tfspeedup.subjects.functions import function_subject
from tfspeedup.subjects.selection import select_subjects


def test_a_warm_call_counts_each_op_once(session, environment, tmp_path):
    source = """
        import functools, time
        import numpy as np
        helper = tf.function(lambda x: tf.cos(tf.cos(x)))
        once = functools.cache(lambda: tf.exp(tf.constant(1.0)))
        def step(x):
            once()
            time.sleep(0.002)
            # A list of lists cannot take the fast path, so this op is tried twice.
            y = tf.raw_ops.Neg(x=np.ones(2, "float32").tolist())
            return helper(tf.sin(x)), y
        def inputs(): return [(tf.ones(2),)]
    """
    subject = function_subject(program(tmp_path, source))
    subject = dataclasses.replace(subject, modes_by_form={None: ("eager", "graph")})
    record = measure(session, environment, subject, rounds=1)
    eager, graph = (mode_json(record, arm) for arm in record.arms)
    assert eager.get("eager_ops") == 3 and "eager_ops" not in graph, eager
    assert 0 < eager["outside_ops_share"] < 1 and "outside_ops_share" not in graph
    assert graph["graph_fixed_cost_s"] > 0 and "graph_fixed_cost_s" not in eager
    assert _cell(record.arms[0], "eager_ops") == (3, None)
    assert math.isnan(_cell(record.arms[1], "eager_ops")[0])


def test_an_old_record_gains_its_count_and_nothing_else(session, environment, tmp_path):
    (subject,) = select_subjects(["tuple_maximum"])
    subject = dataclasses.replace(subject, modes_by_form={None: ("eager",)})
    new = measure(session, environment, subject)
    old, other_code, other_keras = (new.model_copy(deep=True) for _ in range(3))
    other_code.version, other_keras.installs[0].versions["keras"] = "older", "1.0"
    for record in (records := [old, other_code, other_keras]):
        record.arms[0].counts.eager_ops = None
    changed = complete_records(session, records, [subject], [environment], tmp_path, Progress())
    assert changed == read_records(tmp_path) == [new] and new.arms[0].counts.eager_ops == 1


def test_a_share_that_is_added_on_other_hardware_names_it(session, environment, tmp_path):
    (subject,) = select_subjects(["tuple_maximum"])
    subject = dataclasses.replace(subject, modes_by_form={None: ("eager",)})
    ours = measure(session, environment, subject, rounds=2)
    ours.arms[0].outside_ops_share = None
    theirs = ours.model_copy(deep=True)
    theirs.machine.name, theirs.machine.cpu = "other", "Another"
    complete_records(session, [ours, theirs], [subject], [environment], tmp_path, Progress())
    assert all(0 < record.arms[0].outside_ops_share < 1 for record in (ours, theirs))
    assert ours.arms[0].outside_ops_machine is None
    assert theirs.arms[0].outside_ops_machine == ours.machine.name
