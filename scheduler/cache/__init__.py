"""The cluster in columns, one row a node, and read-only views of it."""
