"""The only importer of CuPy, and only inside the supervised worker."""
