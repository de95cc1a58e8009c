"""An asv suite as one would write it without the engine: the yardstick for cost and noise."""
