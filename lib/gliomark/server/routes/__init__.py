"""MONAI Label's routes, with its paths and reply forms.

The stock handlers are not used: they block the event loop, take paths from requests, and answer
every error with a bare 500.
"""
