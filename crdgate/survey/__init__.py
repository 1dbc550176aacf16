"""What one revision of a repository sends to each of its clusters, and the CRDs there."""

from crdgate.config import Settings, load_settings
from crdgate.errors import CouldNotRun
from crdgate.limits import Limits
from crdgate.survey.catalogs import given_crds, settle_targets, unusable_crds
from crdgate.survey.model import Means, Revision, Survey, Target
from crdgate.survey.targets import draft_targets

__all__ = ["Means", "Revision", "Survey", "Target", "settings_of", "take_survey"]


def settings_of(revision: Revision, limits: Limits) -> Settings:
    return load_settings(revision.inputs[0].tree, limits)


def take_survey(revision: Revision, settings: Settings, means: Means, fall_back: bool = True) -> Survey:
    """Without `fall_back`, no catalog is searched for the kinds that have no CRD."""
    survey = Survey(settings)
    given = given_crds(revision.crds, means.reader, survey.findings)
    if any(source.required for source in revision.crds) and not given and not survey.findings:
        raise CouldNotRun("--crds names no file that holds a CustomResourceDefinition.")
    drafts = revision.arrange(draft_targets(list(revision.inputs), survey, means))
    for draft, target in zip(drafts, settle_targets(drafts, given, means, fall_back), strict=True):
        survey.findings += unusable_crds(target)
        for part in draft.parts:
            survey.findings += part.findings
            survey.skips += part.skips
        survey.targets[target.name] = target
    return survey
