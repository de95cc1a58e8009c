"""The pytest plugin."""

from types import ModuleType

import pytest

from tfspeedup import testing


@pytest.fixture(scope="session")
def tf_function() -> ModuleType:
    """Has assert_traces(function, calls, at_most) and assert_agrees_with_eager(function, calls)."""
    return testing
