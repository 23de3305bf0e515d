"""Turn scans as hospitals have them into cases: registered, corrected and skull-stripped."""
