"""Feature Learning from Image Markers: convolutional filters estimated from strokes."""
