"""Service accounts, for the tests that need a user whom the API server can limit, or whose token it can revoke."""

RBAC = "rbac.authorization.k8s.io"
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def account(cluster, name="berth", *, rules=EVERYTHING):
    """A token of a new account. Deleting the ServiceAccount revokes it."""
    role = {"name": f"{cluster.namespace}-{name}"}
    cluster.add(
        {"kind": "ClusterRole", "metadata": role, "rules": rules},
        {
            "kind": "ClusterRoleBinding",
            "metadata": role,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", **role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
        },
        {"kind": "ServiceAccount", "metadata": {"name": name}},
    )
    return cluster.api.request("POST", cluster.api.path("ServiceAccount", name, "token"), {"spec": {}})["status"][
        "token"
    ]
