"""What the browser annotator needs beyond MONAI Label's routes."""
