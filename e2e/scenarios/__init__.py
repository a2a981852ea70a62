"""Stories told through the API alone, so that they run with Berth or with kube-scheduler in its place."""
