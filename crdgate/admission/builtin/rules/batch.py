"""Jobs and CronJobs."""

import re

from crdgate.admission.builtin.rules.changes import immutable, refuse_change
from crdgate.admission.builtin.rules.feature_gates import kept
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.job_policies import check_job_policies
from crdgate.admission.builtin.rules.pod_updates import check_unchanged
from crdgate.admission.builtin.rules.pods import check_template
from crdgate.admission.builtin.rules.schedules import check_schedule
from crdgate.admission.builtin.rules.selectors import check_selector, check_selects, selects
from crdgate.admission.messages import show
from crdgate.core.syntax import names

_COUNTS = ("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")
_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_is_path = re.compile(r"[-A-Za-z0-9/._~%!$&'()*+,;=:]+").fullmatch
_FIXED = ("selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "successPolicy", "managedBy")
# A suspended Job that has not started may still change how its pods are scheduled.
_MUTABLE_WHILE_SUSPENDED = (
    "metadata.labels metadata.annotations spec.affinity.nodeAffinity spec.nodeSelector spec.tolerations "
    "spec.schedulingGates"
).split()
_RESOURCES = ("spec.containers.*.resources", "spec.initContainers.*.resources")


def _check_job_spec(spec: Field) -> None:
    spec.not_negative(*_COUNTS)
    if spec["completionMode"].given:
        spec["completionMode"].one_of("NonIndexed Indexed", required=True)
    kept(spec["managedBy"]).fits(_controller_name)
    check_job_policies(spec)
    check_template(spec["template"])
    choices = "Never" if kept(spec["podFailurePolicy"]).given else "OnFailure Never"
    spec["template"]["spec"]["restartPolicy"].one_of(choices, required=True)


def _controller_name(name: str) -> str | None:
    domain, _, path = name.partition("/")
    if names.dns_subdomain(domain) or not _is_path(path) or len(name) > 63:
        return "must be a domain and a path of at most 63 characters, such as example.com/controller"
    return None


def _check_job(job: Field, old: Field) -> None:
    spec = job["spec"]
    _check_job_spec(spec)
    check_selector(spec["selector"])
    if spec["manualSelector"] and not spec["selector"].given:
        if not old or old["spec"]["manualSelector"]:  # or else the generated one stays
            spec["selector"].require("Give a selector, or remove manualSelector.")
    elif spec["manualSelector"]:
        check_selects(spec["selector"].value, spec["template"]["metadata"]["labels"])
    elif not old:
        _check_generated_selector(job)
    if old and (old["metadata"]["uid"] or not old["spec"]["ttlSecondsAfterFinished"].given):  # or it may well be gone
        _check_job_update(job, old)
    if spec["completionMode"].value == "Indexed" and (spec["completions"].value or 0) > 0:
        name = job["metadata"]["name"]
        if name and (fault := names.dns_label(host := f"{name.value}-{spec['completions'].value - 1}")):
            name.refuse(f"gives a pod the host name {show(host)}, which {fault}", "Change the name.")


def _check_generated_selector(job: Field) -> None:
    """The server labels the pods with the Job's name and uid, and selects them by the uid."""
    _check_name_length(job, 63, "it becomes a label of the pods", ("spec", "template", "labels"))
    name, selector = job["metadata"]["name"].value, job["spec"]["selector"]
    labels, advice = job["spec"]["template"]["metadata"]["labels"], "Remove it, or write `manualSelector: true`."
    count = 2 if job.since(27) else 1
    generated = dict.fromkeys(_NAME_LABELS[:count], name) | dict.fromkeys(_UID_LABELS[:count], "(uid)")
    for key, label in labels.entries():
        if generated.get(key, label.value) != label.value:
            label.refuse("is set by the server", advice)
    if selector and not (
        selects(selector.value, generated) and selects(selector.value, (labels.value or {}) | generated)
    ):
        selector.refuse("is set by the server", advice)


def _check_job_update(job: Field, old: Field) -> None:
    spec, before = job["spec"], old["spec"]
    mutable = [*_MUTABLE_WHILE_SUSPENDED, *(_RESOURCES if job.since(36) else ())] if before["suspend"] else []
    check_unchanged(spec["template"], before["template"], mutable, "spec.")
    if before["manualSelector"] and not spec["manualSelector"] and not old["metadata"]["uid"]:
        refuse_change(spec["manualSelector"], spec["selector"].path)
    for name in _FIXED:
        immutable(kept(spec[name]), kept(before[name]))
    completions = spec["completions"]
    if spec["completionMode"].value != "Indexed" or not job.since(27):
        immutable(completions, before["completions"])
    elif completions.value not in (None, before["completions"].value, spec["parallelism"].value):
        completions.refuse("can change only together with parallelism", "Give both the same value.")


def _check_cron_job(job: Field, old: Field) -> None:
    spec = job["spec"]
    if not old:
        _check_name_length(job, 52, "each Job's name adds 11", ("metadata", "name"))
    check_schedule(spec, old["spec"])
    spec["concurrencyPolicy"].one_of("Allow Forbid Replace")
    spec.not_negative("startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit")
    template = spec["jobTemplate"]["spec"]
    _check_job_spec(template)
    for field in template.present("selector", "manualSelector"):
        if field.value is not False:
            field.forbid("in a CronJob, whose Jobs get their own selector")


def _check_name_length(obj: Field, most: int, why: str, named: tuple[str, ...]) -> None:
    name = obj["metadata"]["name"]
    if len(name) > most:
        name.refuse(f"may have at most {most} characters, not {len(name)}, since {why}", "Shorten the name.", named)


KINDS = {"Job": _check_job, "CronJob": _check_cron_job}
