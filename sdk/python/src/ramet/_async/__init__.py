"""The client. Edit it in _async, from which generate.py makes _sync."""
