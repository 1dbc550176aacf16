"""The libraries that Kubernetes adds to CEL. Results, errors and costs are the server's."""

_FORMATS = (
    "byte date datetime dns1035Label dns1035LabelPrefix dns1123Label dns1123LabelPrefix dns1123Subdomain "
    "dns1123SubdomainPrefix labelValue qualifiedName uri uuid"
)
_NAMES = {
    "formats": "format.named validate kubernetes.NamedFormat format." + _FORMATS.replace(" ", " format."),
    "interpolation": "format",
    "lists": "@sortByAssociatedKeys distinct flatten lists.range reverse slice sort indexOf isSorted lastIndexOf "
    "max min sum sets.contains sets.equivalent sets.intersects",
    "networks": "cidr containsCIDR containsIP family ip ip.isCanonical isCIDR isGlobalUnicast isIP "
    "isLinkLocalMulticast isLinkLocalUnicast isLoopback isUnspecified masked prefixLength net.CIDR net.IP",
    "quantities": "add asApproximateFloat asInteger compareTo isGreaterThan isInteger isLessThan isQuantity quantity "
    "sign sub kubernetes.Quantity",
    "semver": "compareTo isGreaterThan isLessThan isSemver major minor patch semver kubernetes.Semver",
    "strings": "charAt indexOf join lastIndexOf lowerAscii replace split strings.quote substring trim upperAscii "
    "find findAll",
    "urls": "getEscapedPath getHost getHostname getPort getQuery getScheme isURL url kubernetes.URL",
}


def _modules_by_name() -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for module, names in _NAMES.items():
        for name in names.split():
            found[name] = (*found.get(name, ()), module)
    return found


MODULES = _modules_by_name()
