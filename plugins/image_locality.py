import numpy as np

from scheduler.framework import MAX_SCORE, Ints, NodeView, Pod, ScorePlugin, Scores

# Pulls below the first size are too quick to matter, and the second earns a container the full score.
LEAST_BYTES = 23 * 2**20
MOST_BYTES_PER_CONTAINER = 1000 * 2**20


class ImageLocality(ScorePlugin):
    """Prefers nodes that have the pod's images. An image that few nodes have counts less, or pods would crowd them."""

    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        return nodes.derived((ImageLocality, pod.images), lambda: self._score(pod, nodes))

    def _score(self, pod: Pod, nodes: NodeView) -> Scores:
        present = [
            (nodes.image_bytes(image) * share).astype(np.int64)
            for image in map(_with_tag, pod.images)
            if (share := nodes.image_share(image))
        ]
        if not present:
            return 0
        most = MOST_BYTES_PER_CONTAINER * len(pod.images)
        total: Ints = np.minimum(np.maximum(sum(present[1:], present[0]), LEAST_BYTES), most)
        return MAX_SCORE * (total - LEAST_BYTES) // (most - LEAST_BYTES)


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
