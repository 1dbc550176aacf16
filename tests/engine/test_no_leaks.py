"""Secrets are planted by many routes, each beside or in a finding, and no format shows one in any form."""

import base64
import json
import random
import string

import pytest
import yaml

from crdgate.report import FORMATS, render
from tests.support.engine import TEXT, check_files, crd, resource, struct
from tests.support.programs import require

REGION = {"type": "string", "enum": ["east", "west"]}
ENV = {"type": "array", "items": struct(name=TEXT, value=TEXT)}
CRD = crd(struct(region=REGION, password=REGION, env=ENV, note=TEXT, args={"type": "array", "items": TEXT}))
FILTERS = ["", "| upper", "| lower", "| b64enc", "| b64enc | b64enc", "| upper | b64enc", "| b64enc | lower"]
FILTERS += ["| trunc 10", "| quote", "| squote", "| toJson", "| urlquery", '| printf "me:%s" | b64enc', "| repeat 9"]
FILTERS += ['| printf "%070d%s" 0']  # which a message cuts short
SOURCE = {"kind": "GitRepository", "name": "flux-system"}


def b64(text):
    return base64.b64encode(text.encode()).decode()


def written(rng, *objects):
    """In block style, flow style or JSON, with long scalars folded or not."""
    style = rng.choice([{}, {"default_flow_style": None}, {"default_flow_style": True}, {"default_style": '"'}, None])
    if style is None:
        return "\n---\n".join(json.dumps(item, indent=rng.choice([None, 2])) for item in objects)
    return yaml.safe_dump_all(objects, sort_keys=rng.random() < 0.5, width=rng.choice([20, 200]), **style)


def kube(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "flux-system"}, **fields}


def secret(rng, key, value):
    held = rng.choice([{"stringData": {key: value}}, {"data": {key: b64(value)}}])
    return kube("v1", "Secret", "held", **held)


def chart(rng, more=""):
    use = f"(.Values.word {rng.choice(FILTERS)})"
    body = rng.choice([f"spec: {{region: {{{{ toJson {use} }}}} }}"] * 3 + [f"{{{{ fail {use} }}}}"])
    template = f"apiVersion: shop.example.com/v1\nkind: Queue\nmetadata: {{name: orders}}\n{body}\n{more}"
    return {"chart/Chart.yaml": "apiVersion: v2\nname: orders\nversion: 1.0.0", "chart/templates/q.yaml": template}


def beside_a_finding(rng, value):
    name = rng.choice(["DB_PASSWORD", "GITHUB_TOKEN", "apiKey", "client-secret"])
    planted = rng.choice(
        [
            {"env": [{"name": name, "value": value}]},
            {"env": [{"name": name, "valeu": f"{value} and\n{value}"}]},
            {"args": [f"--password={value}"]},
            {"args": ["--token", value]},
            {"note": f"auth:\n  {name}: {value}\n"},
            {"note": f"A=b\n{name}={value}\n"},
            {"note": json.dumps({name: value})},
        ]
    )
    return {"q.yaml": written(rng, resource({"nope": 1, **planted, "oops": 1}))}


def at_a_finding(rng, value):
    url = f"https://bot:{value[:16]}@h/r", f"https://h/r?token={value[:16]}", f"https://{'b' * 60}:{value[:16]}@h"
    spec = rng.choice([{"password": value}, {"region": rng.choice(url)}, {f"password:{value[:16]}": 1}])
    return {"q.yaml": written(rng, resource(spec))}


def in_broken_yaml(rng, value):
    return {"q.yaml": f"apiVersion: v1\nkind: Pod\nenv:\n- name: DB_PASSWORD\n  value: {value}\n   x: [\n"}


def in_a_remote_base(rng, value):
    url = rng.choice([f"https://bot:{value[:16]}@h.invalid/p//y?ref=v1", f"https://h.invalid/x.yaml?sig={value[:16]}"])
    return {"k/kustomization.yaml": written(rng, {"resources": [url]})}


def by_a_replacement(rng, value):
    options = rng.choice([{}, {"annotations": {"config.kubernetes.io/local-config": "true"}}])
    generator = rng.choice([{"literals": [f"p={value}"]}, {"envs": ["p.env"]}, {"files": ["p"]}])
    target = {"select": {"kind": "Queue"}, "fieldPaths": ["spec.region"]}
    kustomization = {
        "resources": ["q.yaml"],
        "secretGenerator": [{"name": "g", "options": options, **generator}],
        "replacements": [{"source": {"kind": "Secret", "name": "g", "fieldPath": "data.p"}, "targets": [target]}],
    }
    files = {"k/kustomization.yaml": written(rng, kustomization), "k/p.env": f"p={value}\n", "k/p": value}
    return files | {"k/q.yaml": resource({"region": "west"})}


def by_flux_substitution(rng, value):
    spec = {"path": "./apps", "sourceRef": SOURCE, "interval": "1m", "prune": True}
    spec["postBuild"] = {"substituteFrom": [{"kind": "Secret", "name": "held"}]}
    app = kube("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec=spec)
    use = rng.choice(["${V}", "${V^^}", "${V,,}", "x-${V}-y", "${V:0:12}", "${V:3}"])
    queue = rng.choice([resource({"region": use}), resource({use: 1}), resource({"region": "x"}, name=use)])
    return {"clusters/p/apps.yaml": written(rng, app, secret(rng, "V", value[:16])), "apps/q.yaml": queue}


def by_values_from(rng, value):
    held, reference = rng.choice(
        [
            (secret(rng, "values.yaml", yaml.safe_dump({"word": value})), {}),
            (secret(rng, "p", value), {"valuesKey": "p", "targetPath": "word"}),
        ]
    )
    spec = {"chart": {"spec": {"chart": "chart", "sourceRef": SOURCE}}, "interval": "1m"}
    spec["valuesFrom"] = [{"kind": "Secret", "name": "held", **reference}]
    release = kube("helm.toolkit.fluxcd.io/v2", "HelmRelease", "orders", spec=spec)
    return {"clusters/p/orders.yaml": written(rng, release, held), **chart(rng)}


def by_inline_values(rng, value):
    helm = rng.choice(
        [
            {"values": yaml.safe_dump({"password": value})},
            {"valuesObject": {"password": value}},
            {"parameters": [{"name": "password", "value": value}]},
        ]
    )
    source = {"repoURL": "https://h.invalid/r.git", "path": "chart", "helm": helm}
    spec = {"project": "default", "destination": {"name": "prod", "namespace": "shop"}, "source": source}
    files = {name: text.replace(".word", ".password") for name, text in chart(rng).items()}
    return {"app.yaml": written(rng, kube("argoproj.io/v1alpha1", "Application", "orders", spec=spec)), **files}


def by_a_charts_secret(rng, value):
    held = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {p: {{ b64enc .Values.word }} }\n"
    files = {name: text.replace("fail", "print") for name, text in chart(rng, held).items()}
    files["chart/templates/q.yaml"] = files["chart/templates/q.yaml"].replace("{{ print", "spec:\n  region: {{ toJson")
    return files | {"chart/values.yaml": written(rng, {"word": value})}


PLAIN = [beside_a_finding, at_a_finding, in_broken_yaml, in_a_remote_base]
RENDERED = [by_a_replacement, by_flux_substitution, by_values_from, by_inline_values, by_a_charts_secret]


def traces(value):
    """Every six characters of it, and of its base64 at each alignment, in lower case."""
    forms = [value[:16], b64(b64(value))[:24], b64(value.upper())[:20], *(b64(value[at:])[:16] for at in range(3))]
    return {form[start : start + 6].lower() for form in forms for start in range(len(form) - 5)}


@pytest.mark.parametrize("route", PLAIN + RENDERED)
def test_no_format_shows_a_planted_secret(route):
    require("helm")
    require("kustomize")
    masked = 0
    for seed in range(100 if route in PLAIN else 20):
        rng = random.Random(f"{route.__name__} {seed}")
        value = "Z" + "".join(rng.choices(string.ascii_letters + string.digits, k=14)) + "7"
        value += rng.choice(["", "", "!&<é", "/+=", "-x y"])
        files = route(rng, value)
        result = check_files({"crd.yaml": CRD, **files}, remotes=("https://h.invalid/r.git",))
        assert [finding for finding in result.findings if finding.file and finding.rule != "coverage.no-schema"], files
        shown = "".join(render(format, result) for format in FORMATS) + repr(result)
        masked += "***" in shown
        assert not [trace for trace in traces(value) if trace in shown.lower()], (seed, render("text", result))
    assert masked >= 15  # most secrets did reach the report


def test_trivial_values_of_a_secret_leave_a_finding_readable():
    held = kube("v1", "Secret", "held", stringData={"a": "true", "b": "1", "c": "flux-system", "d": "west"})
    queue = kube("shop.example.com/v1", "Queue", "orders", spec={"region": "true"})
    files = {"crd.yaml": CRD, "q.yaml": queue}
    assert check_files(files | {"s.yaml": held}).findings == check_files(files).findings != ()


def test_an_old_value_from_a_secret_is_masked_too():
    require("kustomize")
    rule = {"rule": "self == oldSelf", "messageExpression": "'it was ' + oldSelf"}
    immutable = {
        "crd.yaml": crd(struct(region={"type": "string", "maxLength": 99, "x-kubernetes-validations": [rule]}))
    }
    base, head = (immutable | by_a_replacement(random.Random(0), value) for value in ("hunter2-old", "hunter2-new"))
    (finding,) = check_files(head, base=base).findings
    assert "it was ***" in finding.message
