"""A case, its marks and a model in; a label out."""
