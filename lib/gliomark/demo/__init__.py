"""Generated cases for trying gliomark without data."""
