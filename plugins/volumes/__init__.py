"""kube-scheduler's four volume plugins, and the books that they keep."""
