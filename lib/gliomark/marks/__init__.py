"""What the user draws and accepts: ellipses, strokes, clicks and labels."""
