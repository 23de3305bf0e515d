"""Labels, training sets and measurements, written for other programs and for people."""
