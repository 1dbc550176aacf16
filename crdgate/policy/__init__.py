"""Rules beyond the schema: policy packs, and ValidatingAdmissionPolicies."""

from crdgate.policy.engine import Policies
from crdgate.policy.loading import builtin_packs, load_pack
from crdgate.policy.model import Example, Pack, Rule, stated_consequence, stated_move

__all__ = ["Example", "Pack", "Policies", "Rule", "builtin_packs", "load_pack", "stated_consequence", "stated_move"]
