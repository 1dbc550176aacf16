"""Rules beyond the schema: policy packs, and ValidatingAdmissionPolicies."""
