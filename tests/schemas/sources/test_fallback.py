import json

import pytest

from crdgate.core.errors import CouldNotRun
from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import DEFAULT_LIMITS
from crdgate.render.model import Context
from crdgate.schemas.sources.fallback import find_definitions
from crdgate.source.downloads import DownloadLimits, Downloads
from crdgate.source.inputs import Input, Reader
from crdgate.source.objects import Manifest
from tests.support.engine import INTEGER, check_files, resource, struct, tree

pytestmark = pytest.mark.usefixtures("public")

SCHEMA = json.dumps(struct(spec=struct(replicas=INTEGER)))
CERTIFICATE = ("cert-manager.io", "v1", "Certificate")
PUBLIC_CATALOG = "raw/datreeio/CRDs-catalog/main"


def running(image):
    spec = {"template": {"spec": {"containers": [{"image": image}]}}}
    return [Manifest({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}, None)]


def find(*wanted, manifests=(), catalog=None, fetch=False):
    with Downloads(fetch=fetch, limits=DownloadLimits(pauses=())) as downloads:
        context = Context(Input(tree({})), Reader(DEFAULT_LIMITS), KubeVersion(), downloads)
        found = find_definitions(set(wanted), list(manifests), context, catalog and str(catalog))
    return [(definition.kind, definition.crd.served, definition.source, definition.pinned) for definition in found]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_nothing_is_fetched_unasked(public):
    assert find(CERTIFICATE, manifests=running("jetstack/cert-manager-controller:v1.2.3")) == []
    assert public.requests == []


def test_the_release_in_use_is_pinned(public):
    public.release_cert_manager("v1.2.3")
    found = find(CERTIFICATE, manifests=running("jetstack/cert-manager-controller:v1.2.3"), fetch=True)
    assert found == [("Certificate", ["v1"], "cert-manager v1.2.3", True)]


def test_the_newest_release_stands_in_unless_it_dropped_the_version(public):
    repository = public.repository("cert-manager/cert-manager")
    repository.commit()
    for tag in ("v1.9.0", "v1.10.0", "v2.0.0-rc.1", "chart-v3.0.0"):
        repository.git("tag", tag)
        public.release_cert_manager(tag)
    assert find(CERTIFICATE, fetch=True) == [("Certificate", ["v1"], "cert-manager v1.10.0 (newest release)", False)]
    public.add(f"{PUBLIC_CATALOG}/cert-manager.io/certificate_v1beta1.json", SCHEMA)
    old = find(("cert-manager.io", "v1beta1", "Certificate"), fetch=True)
    assert old == [("Certificate", ["v1beta1"], "schema catalog", False)]


def test_a_folder_of_crds_is_read_one_kind_at_a_time(public):
    path = "raw/kedacore/keda/v2.1.0/config/crd/bases/keda.sh_scaledjobs.yaml"
    public.add(path, public.crd_text("keda.sh", "ScaledJob"))
    found = find(("keda.sh", "v1", "ScaledJob"), manifests=running("ghcr.io/kedacore/keda:2.1.0"), fetch=True)
    assert found == [("ScaledJob", ["v1"], "KEDA v2.1.0", True)]


def test_a_kind_that_could_not_be_downloaded_is_not_called_a_mistake(public):
    path = "raw/kedacore/keda/v2.1.0/config/crd/bases/keda.sh_scaledjobs.yaml"
    public.add(path, public.crd_text("keda.sh", "ScaledJob"))
    files = {f"{kind}.yaml": resource(kind=kind, apiVersion="keda.sh/v1") for kind in ("ScaledJob", "ScaledObject")}
    operator = running("ghcr.io/kedacore/keda:2.1.0")[0].value
    with Downloads(fetch=True) as downloads:
        result = check_files(files | {"operator.yaml": operator}, downloads=downloads)
    assert [finding.rule for finding in result.findings if finding.kind == "ScaledObject"] == ["coverage.no-schema"]
    assert "KEDA v2.1.0" in [schema.source for schema in result.schemas]


def test_an_outage_is_no_pass_where_the_operators_version_is_known(public):
    public.failures += [503] * 20
    files = {"job.yaml": resource(kind="ScaledJob", apiVersion="keda.sh/v1")}
    files["operator.yaml"] = running("ghcr.io/kedacore/keda:2.1.0")[0].value
    with Downloads(fetch=True, limits=DownloadLimits(pauses=())) as downloads, pytest.raises(CouldNotRun) as stop:
        check_files(files, downloads=downloads)
    assert not stop.value.permanent


def test_an_outage_leaves_kinds_without_a_schema(public):
    public.failures += [503] * 20
    assert find(CERTIFICATE, *((f"g{n}.example.com", "v1", "Queue") for n in range(9)), fetch=True) == []
    assert len(public.requests) < 5


def test_a_catalog_gives_one_definition_with_the_versions_that_exist(tmp_path):
    files = {"a.io/queue_v1.json": SCHEMA, "a.io/queue_v2.json": SCHEMA, "a.io/bad_v1.json": "{"}
    files |= {"a.io/empty_v1.json": "{}", "openshift/v4.15-strict/route_route.openshift.io_v1.json": SCHEMA}
    wanted = [("a.io", version, "Queue") for version in ("v1", "v2", "v3")] + [("route.openshift.io", "v1", "Route")]
    wanted += [("a.io", "v1", kind) for kind in ("Bad", "Empty", "Absent")]
    assert find(*wanted, catalog=write(tmp_path, files)) == [
        ("Queue", ["v1", "v2"], "schema catalog", False),
        ("Route", ["v1"], "schema catalog", False),
    ]


def test_a_catalog_url_needs_no_fetch(public):
    public.add("own/a.io/queue_v1.json", SCHEMA)
    assert find(("a.io", "v1", "Queue"), catalog=f"{public.url}/own/") == [("Queue", ["v1"], "schema catalog", False)]


def test_a_catalog_that_is_not_there_stops_the_run(tmp_path):
    with pytest.raises(CouldNotRun, match="neither a folder nor"):
        find(CERTIFICATE, catalog=tmp_path / "absent")


@pytest.mark.parametrize(
    "wanted",
    [
        ("..", "v1", "Queue"),
        ("a.io", "v1", "../../queue"),
        ("a.io", "v1?x", "Queue"),
        ("a.io\n", "v1", "Queue"),
        ("a.io/%2e%2e", "v1", "Queue"),
        ("keda.sh", "v1", "../Queue"),
    ],
)
def test_a_manifest_cannot_steer_a_path(public, tmp_path, wanted):
    write(tmp_path, {"queue_v1.json": SCHEMA, "catalog/a.io/other_v1.json": SCHEMA})
    assert find(wanted, catalog=tmp_path / "catalog") == find(wanted, fetch=True) == []
    assert public.requests == []
