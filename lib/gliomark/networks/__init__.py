"""The trainable networks, and the files that hold them."""
