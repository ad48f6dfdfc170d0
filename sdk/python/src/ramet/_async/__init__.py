"""The client, in two copies. Edit the copy in _async: `make generate` derives _sync from it."""
