"""The store, and the only importer of asv."""
