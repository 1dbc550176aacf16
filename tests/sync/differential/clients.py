"""The two real ways to apply. Each takes many objects, and gives the error of each, or "" for none."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.support.programs import require

_BATCH = 150  # kubectl slows itself down after a burst of requests


class ServerSide:
    options = ("ServerSideApply=true",)

    def __init__(self, server):
        self.server, self._collections = server, {}

    def address(self, obj):
        key = obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace")
        if key not in self._collections:
            self._collections[key] = self.server.collection(obj)
        return f"{self._collections[key]}/{obj['metadata']['name']}"

    def apply(self, objects, dry_run):
        headers = {"Content-Type": "application/apply-patch+yaml"}
        params = {"fieldManager": "argocd-controller", "force": "true", **({"dryRun": "All"} if dry_run else {})}
        patch = self.server.client.patch
        replies = (patch(self.address(obj), content=json.dumps(obj), headers=headers, params=params) for obj in objects)
        return ["" if reply.is_success else reply.json()["message"] for reply in replies]


class ClientSide(ServerSide):
    options = ()

    def apply(self, objects, dry_run):
        batches = [objects[start : start + _BATCH] for start in range(0, len(objects), _BATCH)]
        with ThreadPoolExecutor(2) as pool:
            return [
                error for errors in pool.map(lambda batch: self._kubectl(batch, dry_run), batches) for error in errors
            ]

    def _kubectl(self, objects, dry_run):
        command = [
            require("kubectl"),
            "--kubeconfig",
            self.server.kubeconfig,
            "--cache-dir",
            self.server.folder / "cache",
        ]
        command += ["apply", "--validate=false", f"--dry-run={'server' if dry_run else 'none'}", "-o=name", "-f=-"]
        command.append("--openapi-patch=false")  # the same patch from its own types, and many times faster
        done = subprocess.run(command, input="\n".join(map(json.dumps, objects)), capture_output=True, text=True)
        if "panic" in done.stderr and len(objects) > 1:  # it did not get to the rest
            half = len(objects) // 2
            return self._kubectl(objects[:half], dry_run) + self._kubectl(objects[half:], dry_run)
        applied = {line.rpartition("/")[2] for line in done.stdout.splitlines()}
        errors = re.split(r"(?m)^(?=Error from server|error[: ]|The \w+ \")", done.stderr)
        return [
            "" if name in applied else next((error[-500:] for error in errors if f'"{name}"' in error), "refused")
            for name in (obj["metadata"]["name"] for obj in objects)
        ]
