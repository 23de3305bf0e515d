"""Find a patient's sequences, read them, and put them on one normalised grid."""
