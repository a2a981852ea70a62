"""Every plugin's weighted score for every node. A plugin that skips a pod adds 0."""


def compare(berth, kube, coverage):
    if berth.feasible != kube.feasible:
        return
    for plugin in sorted(berth.scores.keys() | kube.scores.keys()):
        ours, theirs = (
            {node: side.scores.get(plugin, {}).get(node, 0) for node in sorted(kube.feasible)} for side in (berth, kube)
        )
        coverage[f"scores vary: {plugin}"] += len(set(theirs.values())) > 1
        if ours != theirs:
            yield f"{plugin} scores: Berth {ours}, kube-scheduler {theirs}"
