"""Independent jobs on this machine's cores, on an executor or on a Dask cluster."""
