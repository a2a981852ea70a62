"""`simulate` and `explain`: the engine, fed from files or from one listing of a cluster."""
