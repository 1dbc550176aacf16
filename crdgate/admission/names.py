"""The rules for names that admission applies."""

from crdgate.core.syntax.names import (
    NameRule,
    dns_1035_label,
    dns_label,
    dns_subdomain,
    label_value,
    path_segment,
    qualified_name,
)

__all__ = ["NameRule", "dns_1035_label", "dns_label", "dns_subdomain", "label_value", "path_segment", "qualified_name"]
