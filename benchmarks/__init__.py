"""Commands that measure the figures in the manual, on the real cases."""
