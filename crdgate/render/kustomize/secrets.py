"""The secret values that a build reads. Its output may lack their Secrets, as when one is only `local-config`."""

from collections.abc import Iterator
from contextlib import suppress

from crdgate.core.errors import TreeError
from crdgate.core.fields import dig, strings
from crdgate.core.masking import secret_values
from crdgate.render.kustomize.files import BuildFile
from crdgate.render.kustomize.plan import BuildPlan


def copies_values(plan: BuildPlan) -> bool:
    return any(
        layer.node.items("replacements") or layer.node.items("vars") or layer.plugins.get("transformers")
        for layer in plan.layers
    )


def secrets_read(plan: BuildPlan) -> frozenset[str]:
    secrets: set[str] = set()
    with suppress(TreeError):  # then kustomize never ran
        secrets.update(_secrets(plan))
    return frozenset(secrets)


def _secrets(plan: BuildPlan) -> Iterator[str]:
    for file in plan.yaml.values():
        for node in file.nodes() if b"Secret" in file.data else ():
            yield from secret_values(node.value)
    for layer in plan.layers:
        is_generator = dig(layer.node.value, "kind") == "SecretGenerator"
        for generator in [layer.node] if is_generator else layer.node.items("secretGenerator"):
            lines = [literal for _, literal in strings(dig(generator.value, "literals"))]
            for path, part in layer.loaded.items():
                if isinstance(part, BuildFile) and path[: len(generator.path)] == generator.path:
                    text = part.data.decode(errors="replace")
                    if "files" in path:
                        yield text
                    else:
                        lines += (line for line in text.splitlines() if not line.startswith("#"))
            yield from ((line.partition("=")[2] if "=" in line else line).strip("\"'") for line in lines)
