"""Resolves a kustomization's reference, in the tree or by download, and stages it in the scratch folder."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import parse_qs
from weakref import WeakKeyDictionary

from crdgate.core.cache import cache_key
from crdgate.core.errors import DownloadError, TreeError
from crdgate.core.findings import Finding, Skip, SkipCode
from crdgate.core.masking import mask, without_credentials
from crdgate.render.helm.chart import fetch
from crdgate.render.kustomize.files import BuildFile, Located
from crdgate.render.kustomize.plan import BuildPlan
from crdgate.render.model import Context, RemoteSource, is_fixed_version, submodule_source
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees.base import join

_WEB = re.compile(r"https?:", re.IGNORECASE)
_GIT_HOST = re.compile(
    r"(?P<forced>git::)?(?:(?P<url>(?:https?|ssh)://[^/]*/)|(?P<scp>[a-z][\w-]*@[^/:]+)[:/]|github\.com[:/])",
    re.IGNORECASE,
)
_VERSIONS = re.compile(r"v?\d+(\.\d+)+|[0-9a-f]{40}")
_REPOSITORY_END = re.compile(r"_git/[^/]+|(?=//)|\.git(?=/|$)")
_FILE = re.compile(r"\.(?:ya?ml|json)$|/releases/(?:latest/)?download/|/raw/", re.IGNORECASE)

TREE = "crdgate-tree"

_files: WeakKeyDictionary[Reader, dict[tuple[Input, str], BuildFile]] = WeakKeyDictionary()


@dataclass(frozen=True)
class GitReference:
    url: str
    folder: str
    ref: str
    certain: bool  # False where the same URL may serve a file, which kustomize tries first


def is_web(reference: str) -> bool:
    return bool(_WEB.match(reference))


def git_reference(reference: str) -> GitReference | None:
    address, _, query = reference.partition("?")
    host = _GIT_HOST.match(address)
    if host is None or (is_web(reference) and _FILE.search(address)):
        return None
    prefix = host["url"] or (f"{host['scp']}:" if host["scp"] else "https://github.com/")
    path = address[host.end() :]
    if end := _REPOSITORY_END.search(path):
        cut = path.index("//") if "//" in path and "_git/" not in path else end.end()
    else:
        cut = len("/".join(path.split("/")[:2]))
    options = parse_qs(query)
    ref = (options.get("ref") or options.get("version") or [""])[0]
    certain = bool(end) or not is_web(reference) or prefix.lower() == "https://github.com/"
    return GitReference(prefix + path[:cut], path[cut:].strip("/"), ref or "HEAD", certain)


@dataclass(frozen=True)
class Folder:
    source: Input
    path: str  # real, in its tree
    mount: str  # where that tree lies in the scratch folder

    @property
    def staged(self) -> str:
        return join(self.mount, self.path).rstrip("/")

    def relative_path(self, staged: str) -> str:
        """Always starts with a dot, so that kustomize cannot take it for a URL."""
        way = posixpath.relpath(f"/{staged}", f"/{self.staged}")
        return way if way.startswith("../") else f"./{way}"


@dataclass(frozen=True)
class Staged:
    file: BuildFile
    path: str


class Loader:
    """Records whatever it cannot load in the plan, as an error or a gap."""

    def __init__(self, source: Input, context: Context, plan: BuildPlan, download: bool) -> None:
        self.source, self.context, self.plan, self.download = source, context, plan, download
        self.limits = context.reader.limits
        self._files = _files.setdefault(context.reader, {})
        plan.names[TREE] = source.label

    def load(self, folder: Folder, reference: str, node: Located, folders: bool) -> Folder | Staged | None:
        """`folders` says whether a kustomization may stand here, or only a file."""
        path = reference if reference.startswith("/") else join(folder.path, reference)
        git = git_reference(reference) if folders and folder.source.tree.kind(path) != "file" else None
        if git or is_web(reference):
            return self._remote(folder, reference, git, node)
        if reference.lower().removeprefix("git::").startswith("file://"):
            self.error(node, f"{reference} leads outside the repository", "Use a path inside the repository.")
            return None
        found = self.local(Folder(folder.source, path, folder.mount), node)
        if isinstance(found, Folder) and not folders:
            self.error(node, f"{reference} is a folder, where a file is needed", "Name a file.")
            return None
        if isinstance(found, Staged) and not found.path.startswith(f"{folder.staged}/"):
            self.plan.loads_outside_root = True
        return found

    def local(self, wanted: Folder, node: Located) -> Folder | Staged | None:
        source, tree = wanted.source, wanted.source.tree
        written = posixpath.normpath(wanted.path)
        try:
            real = tree.resolve(wanted.path)
        except TreeError as error:
            self.use(source, written)
            if not self.in_submodule(source, written, node):
                self.error(node, str(error).replace(wanted.path, written, 1), "Correct the path, or add what it names.")
            return None
        if written not in (real, ".") and tree.kind(written) and tree.resolve(written) == real:
            self.use(source, written)  # by way of a symlink
        if tree.kind(real) == "folder":
            return Folder(source, real, wanted.mount)
        self.use(source, real)
        staged = Staged(self.file(source, real), join(wanted.mount, real))
        self.plan.staged[staged.path] = staged.file
        return staged

    def in_submodule(self, source: Input, path: str, node: Located) -> bool:
        if submodule := submodule_source(source.tree, path, node.locate()):
            self.gap(node, f"{path} is in a submodule that is not checked out", "Check out the submodule.")
            self.plan.sources.append(submodule)
            return True
        return False

    def file(self, source: Input, real: str) -> BuildFile:
        limits = self.limits
        file = BuildFile(
            source.shown(real), lambda: source.tree.read(real, limits.file_bytes), limits, self.context.reader.cache
        )
        return self._files.setdefault((source, real), file)

    def use(self, source: Input, path: str) -> None:
        if path.startswith(("/", "../")):
            return
        if source.tree is self.source.tree:
            self.plan.files.add(path)
        if source.tree is self.context.repository.tree:
            self.plan.inputs.add(path)

    def stage_generated(self, folder: Folder, data: bytes, shown: str) -> Staged:
        """Stages a file that the tree does not have."""
        name = f"crdgate-{cache_key(shown, data)[:16]}"
        staged = Staged(BuildFile(shown, lambda: data, self.limits), join(folder.staged, name))
        self.plan.staged[staged.path] = staged.file
        self.plan.names[name] = shown
        return staged

    def error(self, node: Located, cause: str, help: str) -> None:
        finding = Finding(rule="render.failed", message=f"kustomize cannot build this: {cause}", help=help)
        self.plan.errors.append(finding.at(node.locate()))

    def gap(self, node: Located, reason: str, help: str, code: SkipCode = "unavailable") -> None:
        if self.download:
            place, message = node.locate(), f"{reason}, so what depends on it was not checked"
            finding = Finding(rule="coverage.unresolved", severity="warning", message=message, help=help)
            self.plan.gaps.append(finding.at(place))
            self.plan.skips.append(Skip(code=code, reason=reason, count=0, file=place.file))

    def chart(self, repository: str, name: str, version: str, devel: bool, node: Located) -> Input | None:
        if not self.download:
            return None
        wanted = version or (">0.0.0-0" if devel else None)
        fetched, source = fetch(repository, name, wanted, self.context, node.locate())
        self.plan.sources.append(source)
        if fetched is None:
            self._not_fetched(source)
        else:
            self.plan.pinned &= source.pinned
        return fetched

    def _not_fetched(self, source: RemoteSource) -> None:
        reason = f"{source.what} was not fetched"
        self.plan.gaps.append(source.finding(f"{reason}, so what depends on it was not checked"))
        self.plan.skips.append(Skip(code="unavailable", reason=reason, count=0, file=source.at.file))

    def _remote(self, folder: Folder, url: str, git: GitReference | None, node: Located) -> Folder | Staged | None:
        if not self.download:
            return None
        shown = mask(url)
        name = _VERSIONS.sub("", shown.partition("?")[0])
        address = git.url if git and git.certain else url
        source = RemoteSource(address, name, shown, node.locate(), is_fixed_version(git.ref) if git else name != shown)
        self.plan.sources.append(source)
        try:
            if git is None or not git.certain:
                try:
                    return self.stage_generated(folder, self.context.downloads.file(url), shown)
                except DownloadError:
                    if git is None:
                        raise
            checkout = self.context.downloads.git(git.url, git.ref)
        except DownloadError as error:
            self.plan.sources[-1] = source = source.failed(error)
            self._not_fetched(source)
            return None
        label = f"{without_credentials(git.url)}@{git.ref}"
        mount = f"crdgate-{cache_key(label)[:16]}"
        self.plan.names[mount] = label
        self.plan.pinned &= checkout.pinned
        return self.local(Folder(Input(checkout.tree, label=label), git.folder, mount), node)
