"""Seeded draws."""

from random import Random


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def pick(self, *choices):
        return self.choice(choices)

    def some(self, choices, least=0, most=None):
        """Distinct choices, in random order."""
        choices = list(choices)
        return self.sample(choices, self.randint(least, min(most or len(choices), len(choices))))

    def several(self, draw, least=1, most=3):
        return [draw() for _ in range(self.randint(least, most))]

    def fields(self, probability, **values):
        """Each of the fields, with that probability."""
        return {name: value for name, value in values.items() if self.chance(probability)}

    def density(self):
        """How common a feature is in one cluster: it is absent from some clusters and rules others."""
        return self.pick(0, 0.1, 0.2, 0.3, 0.6)
