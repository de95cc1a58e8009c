"""The pytest plugin."""

from types import ModuleType

import pytest

from tfspeedup import testing


@pytest.fixture(scope="session")
def tf_function() -> ModuleType:
    """Offers assert_traces(function, calls, at_most=1), assert_agrees_with_eager(function, calls)."""
    return testing
