"""Choose the case to mark next."""
