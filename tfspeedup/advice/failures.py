"""Words an arm's failure, with the usual cure."""

import re

from tfspeedup.advice.findings import Finding, Kind
from tfspeedup.observations import Failure
from tfspeedup.records import Arm

CURES = (
    (
        r"singleton tf\.Variable|create variables on non-first call",
        "Create variables, layers and optimizers once, outside the function, or use a tensor.",
    ),
    (
        r"no attribute 'numpy'|numpy\(\) is only available|symbolic.* to a numpy array",
        "A traced tensor has no value yet. Use TensorFlow ops in place of NumPy, call .numpy() in "
        "the caller, or wrap that part in tf.py_function.",
    ),
    (
        r"as a Python `?bool|Iterating over a symbolic",
        "AutoGraph converts plain if, while and for statements, but no comprehension. Use one of "
        "those, or tf.cond, tf.where or tf.map_fn.",
    ),
    (
        r"out of scope|cannot be accessed from here|InaccessibleTensorError",
        "A tensor left its loop or branch through a Python object. Collect in a tf.TensorArray.",
    ),
    (
        r"must also be initialized|must be defined before the loop|must also have a return",
        "Give it a value of the same structure in every branch, and before the loop.",
    ),
    (
        r"before the loop|after one iteration|shape.invariant|in the (main|else) branch",
        "Keep its dtype and shape the same through the loop or in both branches, or declare "
        "shape_invariants with tf.autograph.experimental.set_loop_options.",
    ),
    (
        r"'(Symbolic)?Tensor'|not (Symbolic)?Tensor|len is not well defined|unhashable",
        "Python wants a value here, and a traced tensor has none. Use ops such as tf.cast, "
        "tf.shape and tf.gather, or do this in the caller.",
    ),
    (r"Python functions must return|To be compatible with tf\.function", "Return only tensors."),
    (
        r"located (in|on) device|merge_call|different device",
        "XLA compiles for one device. Put jit_compile=True on the replica's function instead.",
    ),
)
FALLBACKS = {
    "eager": "Make it run undecorated first: every other mode is checked against that.",
    "graph": "Move this line to the caller, or wrap it in tf.py_function.",
    "xla": "Leave out jit_compile=True, or compile only the part that XLA supports.",
}


def failure_finding(arm: Arm, failure: Failure | None) -> Finding | None:
    if arm.is_timed or arm.status == "skipped":
        return None
    reason = arm.reason or ""
    kind: Kind = "raises" if arm.line or arm.status == "unsupported" else "crashes"
    if reason.startswith("no answer within"):
        kind = "timeout"
    elif failure and failure.kind == "raises":
        kind = "raises"
    cure = FALLBACKS[arm.mode]
    if kind == "raises" and arm.mode != "eager":
        cure = next((text for pattern, text in CURES if re.search(pattern, reason)), cure)
    elif kind == "timeout":
        cure = "Look for a loop that ends on Python state, which a graph never updates."
        cure = cure if arm.mode == "graph" else "If it is only slow, raise --timeout."
    elif kind == "crashes" and arm.mode == "graph":
        cure = "Keep it eager, or decorate smaller parts to find the one that crashes."
    where = f"\nAt {arm.line}" if arm.line else ""
    return Finding(kind, arm.mode, f"{reason[0].upper()}{reason[1:]}{where}", cure)
