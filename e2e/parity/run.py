"""Runs seeds on a stage, and gathers the differences and the coverage."""

import time
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from e2e.parity import comparisons
from e2e.parity.case import Case, generate
from e2e.parity.discovery import modules_of
from e2e.parity.profiles import generate_configuration

# Other profiles take a restart of both schedulers, so neighbouring seeds share theirs.
SEEDS_PER_CONFIGURATION = 10
# Neither scheduler says when all its watches have caught up with a new cluster. Until then, a difference may be lag.
CATCH_UP_SECONDS = 5
COMPARISONS = [module.compare for module in modules_of(comparisons)]


class Difference(NamedTuple):
    config: dict
    case: Case
    pod: dict
    findings: list

    def __str__(self):
        seed = self.case.seed
        title = f"Seed {seed}, {self.pod['metadata']['name']}, {self.pod['spec']['schedulerName']}:"
        again = f'Reproduce with: make parity ARGS="--seed {seed} --clusters 1 --save FOLDER"'
        return "\n  ".join([title, *self.findings, again])


def differences(stage, seeds, coverage):
    """Yields each `Difference`, and counts what was compared in `coverage`."""
    for number, neighbours in groupby(seeds, lambda seed: seed // SEEDS_PER_CONFIGURATION):
        config = generate_configuration(number)
        with stage.schedulers(config):
            for case in map(generate, neighbours):
                for pod, findings in case_differences(stage, case, coverage):
                    yield Difference(config, case, pod, findings)


def case_differences(stage, case, coverage, compare=COMPARISONS):
    """Yields (pod, findings), from the schedulers that are running."""
    coverage["clusters"] += 1
    with stage.cluster(case):
        caught_up_at = time.monotonic() + CATCH_UP_SECONDS
        for pod in case.pending:
            if findings := _lasting_findings(stage, pod, caught_up_at, coverage, compare):
                yield pod, findings


def _lasting_findings(stage, pod, caught_up_at, coverage, compare):
    differed = False
    while True:
        may_lag = time.monotonic() < caught_up_at
        judgements, covered = stage.judge(pod), Counter(decisions=1)
        findings = [line for each in compare for line in each(*judgements, covered)]
        if not (findings and may_lag):
            coverage.update(covered)
            coverage["agreed only when asked again"] += differed and not findings
            return findings
        differed = True
        time.sleep(0.1)
