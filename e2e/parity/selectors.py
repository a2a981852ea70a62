"""Label selectors and topology keys, for the rules between pods."""

from e2e.builders import HOSTNAME, ZONE, expression
from e2e.parity.case import POD_LABELS, RACK

TOPOLOGY_KEYS = (HOSTNAME, ZONE, RACK, "disk")
# The API server refuses a key that is in both a selector and its `matchLabelKeys`.
SELECTED_LABELS = {key: values for key, values in POD_LABELS.items() if key != "revision"}


def selector(dice, vocabulary=SELECTED_LABELS, *, like=None):
    """A LabelSelector that is not empty. It tends to match the labels `like`."""
    labels, expressions = {}, []
    for key in dice.some(vocabulary, 1, dice.pick(1, 1, 2)):
        if dice.chance(0.6):
            labels[key] = like[key] if like and key in like and dice.chance(0.7) else dice.choice(vocabulary[key])
        elif dice.chance(0.7):
            expressions.append(expression(key, dice.pick("In", "NotIn"), *dice.some(vocabulary[key], 1, 2)))
        else:
            expressions.append(expression(key, dice.pick("Exists", "DoesNotExist")))
    return {"matchLabels": labels, "matchExpressions": expressions}
