"""The libraries that Kubernetes adds to CEL. Results, errors and costs are the server's."""

FORMAT_FUNCTIONS = (
    "format.byte format.date format.datetime format.dns1035Label format.dns1035LabelPrefix format.dns1123Label "
    "format.dns1123LabelPrefix format.dns1123Subdomain format.dns1123SubdomainPrefix format.labelValue "
    "format.qualifiedName format.uri format.uuid"
)
_NAMES = {
    "formats": f"format.named validate kubernetes.NamedFormat {FORMAT_FUNCTIONS}",
    "interpolation": "format",
    "lists": "@sortByAssociatedKeys distinct flatten lists.range reverse slice sort indexOf isSorted lastIndexOf "
    "includes max min sum sets.contains sets.equivalent sets.intersects",
    "networks": "cidr containsCIDR containsIP family ip ip.isCanonical isCIDR isGlobalUnicast isIP "
    "isLinkLocalMulticast isLinkLocalUnicast isLoopback isUnspecified masked prefixLength net.CIDR net.IP",
    "quantities": "add asApproximateFloat asInteger compareTo isGreaterThan isInteger isLessThan isQuantity quantity "
    "sign sub kubernetes.Quantity",
    "semver": "compareTo isGreaterThan isLessThan isSemver major minor patch semver kubernetes.Semver",
    "strings": "charAt indexOf join lastIndexOf lowerAscii replace split strings.quote substring trim upperAscii "
    "find findAll",
    "urls": "getEscapedPath getHost getHostname getPort getQuery getScheme isURL url kubernetes.URL",
}


def _modules_by_name() -> dict[str, list[str]]:
    modules: dict[str, list[str]] = {}
    for module, names in _NAMES.items():
        for name in names.split():
            modules.setdefault(name, []).append(module)
    return modules


# The modules that register each function or type, so that one is imported only when an expression needs it.
MODULES = _modules_by_name()
