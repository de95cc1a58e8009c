"""The pytest plugin, in a pytest of its own beside TensorFlow."""

from inside_tensorflow import passed_tests


def test_the_assertions(environment):
    assert passed_tests("plugin_cases.py", environment) >= 27
