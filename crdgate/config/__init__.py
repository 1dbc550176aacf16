"""A repository's `.crdgate.yaml`."""

from crdgate.config.load import SETTINGS_FILE, load_settings, parse_settings, settings_schema
from crdgate.config.model import ArgoCluster, ArgoSettings, CrdSource, Exemption, Settings, TargetSettings, parse_source

__all__ = [
    "SETTINGS_FILE",
    "ArgoCluster",
    "ArgoSettings",
    "CrdSource",
    "Exemption",
    "Settings",
    "TargetSettings",
    "load_settings",
    "parse_settings",
    "parse_source",
    "settings_schema",
]
