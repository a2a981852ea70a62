"""PostFilter: what can be done for a pod that fits nowhere."""

from scheduler.core.filtering import Diagnosis
from scheduler.core.profile import PluginError, Profile
from scheduler.framework import Plugin, Remedy
from scheduler.model.pod import Pod


def post_filter(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> tuple[Remedy, list[Plugin]]:
    """The plugins' answers as one, and the plugins whose changes could help the pod."""
    remedies: list[Remedy] = []
    awaited: list[Plugin] = []
    for plugin in profile.timed("PostFilter", profile.post_filter):
        try:
            remedy = plugin.post_filter(pod, diagnosis)
            if remedy == Remedy():
                continue
            if remedy.awaits_changes:
                awaited.append(plugin)
        except (Exception, SystemExit) as error:
            raise PluginError("PostFilter", plugin, error) from error
        if remedy.nominated_node or remedy.action:
            return remedy, awaited
        remedies.append(remedy)
    # A nomination that no plugin stands behind would hold its room for ever.
    keeps_nomination = remedies and all(each.nominated_node is None for each in remedies)
    combined = Remedy(
        message=", ".join(each.message for each in remedies if each.message),
        nominated_node=None if keeps_nomination else "",
        retry_seconds=min((each.retry_seconds for each in remedies if each.retry_seconds is not None), default=None),
    )
    return combined, awaited
