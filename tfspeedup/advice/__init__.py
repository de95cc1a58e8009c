"""`tfspeedup check`: findings and a verdict for a user's function."""

from tfspeedup.advice.examine import check
from tfspeedup.advice.findings import Advice, Finding

__all__ = ["Advice", "Finding", "check"]
