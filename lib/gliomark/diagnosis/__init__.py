"""What `gliomark doctor` finds out. Nothing here writes a file."""
