"""The sources of CRDs: those that `.crdgate.yaml` names, operators' releases, schema catalogs and snapshots."""
