"""The forms that a rule can take. To add one, write its class, and name it here and in pack.schema.json."""

from crdgate.policy.forms.base import Form
from crdgate.policy.forms.expression import Cel
from crdgate.policy.forms.fields import ControllerOwned, Immutable, Requires, Unused
from crdgate.policy.forms.references import References, SameNamespace

FORMS: dict[str, type[Form]] = {
    "immutable": Immutable,
    "sameNamespace": SameNamespace,
    "requires": Requires,
    "unused": Unused,
    "controllerOwned": ControllerOwned,
    "references": References,
    "cel": Cel,
}
