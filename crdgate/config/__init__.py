"""A repository's `.crdgate.yaml`."""

from crdgate.config.load import SETTINGS_FILE, load_settings, parse_settings, settings_schema
from crdgate.config.model import CrdSource, Exemption, Settings, TargetSettings, parse_source
from crdgate.config.validation import read_documents, refusal, validated

__all__ = [
    "SETTINGS_FILE",
    "CrdSource",
    "Exemption",
    "Settings",
    "TargetSettings",
    "load_settings",
    "parse_settings",
    "parse_source",
    "read_documents",
    "refusal",
    "settings_schema",
    "validated",
]
