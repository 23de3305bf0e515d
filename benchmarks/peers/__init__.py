"""gliomark beside stock MONAI Label: `python -m benchmarks.peers`."""
