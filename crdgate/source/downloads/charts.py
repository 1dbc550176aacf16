"""Charts, from an HTTP repository or a registry."""

from collections.abc import Callable, Collection

from crdgate.core.errors import NotFound, Unavailable
from crdgate.source.downloads.archive import unpack_chart
from crdgate.source.downloads.index import releases
from crdgate.source.downloads.model import Chart
from crdgate.source.downloads.registry import Registry, split_reference
from crdgate.source.downloads.store import Store
from crdgate.source.downloads.versions import is_exact, is_range, newest
from crdgate.source.downloads.web import Web, join_url, verify
from crdgate.source.manifests import parse
from crdgate.source.trees import Tree


class Charts:
    def __init__(self, web: Web, store: Store, index: Callable[[str], bytes]) -> None:
        self._web = web
        self._store = store
        self._index = index

    def get(self, repository: str, name: str, wanted: str) -> Chart:
        chart = f"{repository}/{name}".rstrip("/")
        if in_registry := chart.startswith("oci://"):
            chart, suffix = split_reference(chart)
            wanted = suffix if "sha256:" in suffix or not wanted else wanted
        access = self._web.access
        place = Registry(chart, self._web).base if in_registry else access.mirrored(f"{repository}/index.yaml")
        access.check(place)
        what = f"{chart} {wanted}".rstrip()
        pinned = is_exact(wanted) or (in_registry and "sha256:" in wanted)
        trees: list[Tree] = []

        def download() -> tuple[bytes, bool]:
            data = self._pull(chart, wanted) if in_registry else self._download(repository, name, place, wanted)
            trees.append(unpack_chart(what, data, self._web.limits))  # so that only a real chart is cached
            return data, pinned

        data = self._store.get(what, self._store.key("chart", place, name, wanted), download)
        tree = trees[0] if trees else unpack_chart(what, data, self._web.limits)
        return Chart(tree, _declared_version(tree, self._web.limits.unpacked_bytes) or wanted, pinned)

    def _download(self, repository: str, name: str, index_url: str, wanted: str) -> bytes:
        listed = releases(index_url, self._index(index_url), name)
        if not listed:
            raise NotFound(f"{repository} has no chart named {name}")
        version = _choose(f"{repository}/{name}", listed, wanted)
        release = listed[version]
        if release.url.startswith("oci://"):
            chart, suffix = split_reference(release.url)
            return self._pull(chart, suffix or version)
        url = self._web.access.mirrored(join_url(f"{repository}/", release.url))
        data = self._web.get(url, self._web.limits.file_bytes).body
        if release.digest:
            verify(url, data, release.digest)
        return data

    def _pull(self, chart: str, wanted: str) -> bytes:
        registry = Registry(chart, self._web)
        if "sha256:" in wanted or not is_range(wanted):
            return registry.pull(wanted.rpartition("@")[2])
        # A tag cannot hold +, so helm writes _ for it.
        if is_exact(wanted):
            try:
                return registry.pull(wanted.lstrip("= ").replace("+", "_"))
            except NotFound:
                pass  # the tag may differ by a v, or by build metadata
        tags = {tag.replace("_", "+"): tag for tag in registry.tags()}
        return registry.pull(tags[_choose(chart, tags, wanted)])


def _choose(chart: str, versions: Collection[str], wanted: str) -> str:
    if version := newest(versions, wanted):
        return version
    if not is_range(wanted):
        raise Unavailable(f"cannot fetch {chart}: `{wanted}` is neither a version nor a range of versions")
    latest = newest(versions, "*")
    raise NotFound(f"{chart} has no version {wanted or 'released'}" + (f"; the newest is {latest}" if latest else ""))


def _declared_version(tree: Tree, max_bytes: int) -> str | None:
    for document in parse("Chart.yaml", tree.read("Chart.yaml", max_bytes)).documents:
        version = document.child(("version",)).value
        return version if isinstance(version, str) else document.plain_text(("version",))
    return None
