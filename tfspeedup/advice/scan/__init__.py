"""What to change in a script, and whether a change is safe and pays. Nothing here runs it."""
