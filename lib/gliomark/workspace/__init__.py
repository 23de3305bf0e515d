"""Marks, labels and models on disk. Nothing here is ever overwritten or deleted, drafts aside."""
