- id: policy.dead-rule
  severity: warning
  summary: A policy rule names a field that the CRD lacks, so it could never fire.
  why: >-
    The field is misspelt, or the operator has moved it. The rule looks as if it guards something, and does not.
  fix: >-
    Correct the path in the pack, or narrow the rule's `match` to the versions that have the field.

- id: policy.cluster
  severity: error
  summary: A ValidatingAdmissionPolicy or a Kyverno ValidatingPolicy refuses the object, or warns about it.
  why: >-
    The finding's id ends in the policy's name. The policy and its binding come from the organisation, the
    repository or a snapshot. A binding that denies gives an error, and one that warns or audits a warning.
    A Kyverno policy runs if the target deploys it, and holds its own actions.
  fix: >-
    Change the object as the policy's message says.
