"""All that touches asv's internals."""
