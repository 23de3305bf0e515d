"""The gliomark module without its window."""
