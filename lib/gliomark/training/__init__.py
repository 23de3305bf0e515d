"""Train models from whatever marks and labels a workspace holds."""
