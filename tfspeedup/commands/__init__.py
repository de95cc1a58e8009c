"""What each command does: it has the engine measure, and steers it by what the judges say."""
