"""Roles and their bindings."""

from functools import partial

from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.admission.builtin.rules.selectors import check_selector
from crdgate.core.syntax import names

GROUP = "rbac.authorization.k8s.io"


def _check_role(role: Field, old: Field, namespaced: bool) -> None:
    for rule in role["rules"]:
        rule["verbs"].require("List what is allowed, such as get, list and watch.")
        if not (urls := rule["nonResourceURLs"]):
            rule["apiGroups"].require('List the API groups. The core group is written "".')
            rule["resources"].require("List the resources, such as pods.")
        elif namespaced:
            urls.refuse("may not be set in a Role", "Move the rule to a ClusterRole.")
        elif rule["apiGroups"] or rule["resources"] or rule["resourceNames"]:
            urls.refuse("may not share a rule with resources", "Split the rule in two.")
    role["aggregationRule"].require_fields("clusterRoleSelectors")
    for selector in role["aggregationRule"]["clusterRoleSelectors"]:
        check_selector(selector)


def _check_binding(binding: Field, old: Field, namespaced: bool) -> None:
    role = binding["roleRef"]
    role["apiGroup"].one_of(GROUP)
    role["kind"].one_of("Role ClusterRole" if namespaced else "ClusterRole", required=True)
    role["name"].must_fit(names.path_segment)
    for subject in binding["subjects"]:
        kind = subject["kind"]
        kind.one_of("ServiceAccount User Group", required=True)
        subject["name"].require()
        if kind.value == "ServiceAccount":
            subject["name"].fits_if_set(names.dns_subdomain)
            if subject["apiGroup"]:
                subject["apiGroup"].forbid("for a ServiceAccount")
            if not namespaced:
                subject["namespace"].require("Name the ServiceAccount's namespace.")
        elif kind.value in ("User", "Group"):
            subject["apiGroup"].one_of(GROUP)
    immutable(role, old["roleRef"])


KINDS = {
    "Role": partial(_check_role, namespaced=True),
    "ClusterRole": partial(_check_role, namespaced=False),
    "RoleBinding": partial(_check_binding, namespaced=True),
    "ClusterRoleBinding": partial(_check_binding, namespaced=False),
}
