"""Settings, run folders, notebooks, sweeps and the book."""
