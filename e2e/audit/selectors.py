"""Label selectors, node selectors and tolerations, evaluated the slow and obvious way."""

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def labels_of(item):
    return item["metadata"].get("labels", {})


def full_name(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def satisfies(labels, expression):
    value, values = labels.get(expression["key"]), expression.get("values", ())
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" as operator:
            try:
                return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
            except (TypeError, ValueError):
                return False
    raise ValueError(f"the audit does not know the operator {expression['operator']}")


def selects(selector, labels):
    """An absent selector selects nothing, and an empty one everything."""
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(satisfies(labels, expression) for expression in selector.get("matchExpressions", ()))
    )


def node_rules_of(spec):
    return spec.get("nodeSelector", {}), spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)


def accepts(node_rules, node):
    wanted, required = node_rules
    labels, fields = labels_of(node), {"metadata.name": node["metadata"]["name"]}

    def matches(term):
        results = [satisfies(labels, expression) for expression in term.get("matchExpressions", ())]
        results += [satisfies(fields, expression) for expression in term.get("matchFields", ())]
        return bool(results) and all(results)

    return wanted.items() <= labels.items() and (required is None or any(map(matches, required["nodeSelectorTerms"])))


def tolerates(tolerations, taint):
    return any(
        toleration.get("key", taint["key"]) == taint["key"]
        and toleration.get("effect", taint["effect"]) == taint["effect"]
        and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
        for toleration in tolerations
    )


def untolerated(tolerations, taints):
    return [taint for taint in taints if taint["effect"] != "PreferNoSchedule" and not tolerates(tolerations, taint)]
