"""What an operator can see of a running scheduler."""

from prometheus_client.parser import text_string_to_metric_families

from e2e.waiting import wait_until


def metric(scheduler, name, **labels):
    """The sum of the samples that have these labels."""
    families = text_string_to_metric_families(scheduler.http_get("/metrics")[1])
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def leads(scheduler):
    return metric(scheduler, "leader_election_master_status") == 1


def bound_by(scheduler):
    return metric(scheduler, "scheduler_schedule_attempts_total", result="scheduled")


def not_ready(scheduler):
    """What /readyz complains of, if anything."""
    status, text = scheduler.http_get("/readyz")
    return "" if status == 200 else text


def wait_ready(scheduler):
    scheduler.wait_until(scheduler.ready, timeout=20)


def wait_not_ready(scheduler, saying):
    __tracebackhide__ = True
    wait_until(lambda: not_ready(scheduler), lambda why: saying in why, what=f"/readyz to say {saying!r}", timeout=20)
