import json

from crdgate.schemas.builtin import read_bundle


def bundled(minor):
    """All bundled schemas of one Kubernetes version, in the form that `compact` gives for a live cluster."""
    sections = read_bundle(minor).items()
    return {section: {name: json.loads(text) for name, text in texts.items()} for section, texts in sections}
