from crdgate.backend.context import Backend
from crdgate.backend.db.models import Repository, Run
from crdgate.backend.settings import ForgeSettings, Settings
from crdgate.core.findings import Finding
from crdgate_service.app import create_app
from crdgate_service.forge_links import finding_url
from tests.support.service import SECRET


def test_a_finding_links_to_the_commit_that_holds_its_file_or_nowhere(tmp_path):
    forge = ForgeSettings(
        name="main", type="gitea", url="http://localhost", token="token", webhook_secret=SECRET, repositories=("*",)
    )
    backend = Backend(Settings(data_dir=tmp_path, forges={"main": forge}))
    run = Run(repository=Repository(forge="main", name="shop/app"), sha="aaa")

    def url(**place):
        return finding_url(run, Finding(rule="x", message="m", line=3, **place))

    with create_app(backend).app_context():
        assert url(file="a.yaml") == "http://localhost/shop/app/src/commit/aaa/a.yaml#L3"
        assert url(file="a.yaml", repository="o/r", commit="bbb") == "http://localhost/o/r/src/commit/bbb/a.yaml#L3"
        assert url(file="a.yaml", repository="o/r") is None
        assert url(file="https://localhost/install.yaml") is None
