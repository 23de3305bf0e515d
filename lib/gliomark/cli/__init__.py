"""The `gliomark` command."""
