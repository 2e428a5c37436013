"""`audit`: many packages, each judged alone with its dependencies, on Dask."""
