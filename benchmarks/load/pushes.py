"""The repositories, and what is pushed to them. A commit's verdict follows from how it is written, not from crdgate."""

import os
import random
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from tests.support.git import ISOLATED, bare_repo
from tests.support.programs import run

MAIN = "refs/heads/main"
REFS = (MAIN, "refs/heads/topic-1", "refs/heads/topic-2", *(f"refs/pull/{number}/head" for number in range(1, 5)))
WEIGHTS = (8, 2, 2, 3, 3, 3)  # the last ref gets one push
FAILING_SHARE = 0.3
MANIFESTS = 20
KUSTOMIZED_EVERY = 4
CRD = """apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.shop.example.com}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: self.shards >= self.replicas}]
              properties:
                region: {type: string}
                shards: {type: integer}
                replicas: {type: integer, default: 1}
"""


@dataclass(frozen=True)
class Push:
    repository: str
    ref: str
    sha: str
    verdict: str  # success, failure or error
    is_last: bool = True  # on its ref

    @property
    def number(self) -> int | None:
        """Its pull request's."""
        return int(self.ref.split("/")[2]) if self.ref.startswith("refs/pull/") else None


def prepare(folder: Path, pushes: int, repositories: int) -> list[Push]:
    """Writes every commit, but moves no ref. The repositories take turns."""
    counts = [len(range(index, pushes, repositories)) for index in range(repositories)]
    histories = [
        write_history(folder, f"fleet/app-{index}", count, kustomized=index % KUSTOMIZED_EVERY == 0)
        for index, count in enumerate(counts)
    ]
    return [push for turn in zip_longest(*histories) for push in turn if push]


def write_history(folder: Path, name: str, count: int, kustomized: bool = False) -> list[Push]:
    """Each ref rewrites a file of its own, so merges never conflict, and a commit fails just if that file is wrong.

    What is wrong on the default branch is inherited by the others, and fails none of them.
    """
    chance = random.Random(name)
    steps = [(MAIN, False), (REFS[-1], True)]  # so that even a short history has a baseline and a comment
    steps += [(ref, chance.random() < FAILING_SHARE) for ref in chance.choices(REFS[:-1], WEIGHTS, k=count)]
    steps = steps[:count]
    stream, tips = "", dict[str, int]()
    for mark, (ref, fails) in enumerate(steps, 1):
        own = f"own-{REFS.index(ref)}"
        file = "apps/main.yaml" if ref == MAIN else f"{own}.yaml"
        files = {file: _queue(own, f"{name}-{mark}", chance.choice(("field", "rule")) if fails else None)}
        stream += f"commit refs/prepared\nmark :{mark}\ncommitter test <test@example.invalid> {mark} +0000\ndata 0\n"
        if tips:
            stream += f"from :{tips.get(ref, tips[MAIN])}\n"
        else:
            files |= _unchanging(name, kustomized)
        stream += "".join(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
        tips[ref] = mark
    stream += "".join(f"get-mark :{mark}\n" for mark in range(1, len(steps) + 1))
    repository = bare_repo(folder / f"{name}.git")
    shas = run("git", "fast-import", "--quiet", input=stream, cwd=repository, env=os.environ | ISOLATED).split()
    return [
        Push(name, ref, sha, "failure" if fails else "success", is_last=tips[ref] == mark)
        for mark, ((ref, fails), sha) in enumerate(zip(steps, shas, strict=True), 1)
    ]


def _unchanging(repository: str, kustomized: bool) -> dict[str, str]:
    queues = {f"queue-{number}.yaml": _queue(f"queue-{number}", repository) for number in range(MANIFESTS)}
    files = {"crd.yaml": CRD} | {f"platform/{name}": text for name, text in queues.items()}
    if kustomized:
        files["platform/kustomization.yaml"] = f"resources: [{', '.join(queues)}]\n"
        files["apps/kustomization.yaml"] = "resources: [main.yaml]\n"
    return files


def _queue(name: str, region: str, wrong: str | None = None) -> str:
    spec = f"{'regoin' if wrong == 'field' else 'region'}: {region}, shards: {0 if wrong == 'rule' else 3}"
    return f"apiVersion: shop.example.com/v1\nkind: Queue\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
