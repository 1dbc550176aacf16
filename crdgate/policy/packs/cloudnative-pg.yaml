name: cloudnative-pg
description: What is lost with a CloudNativePG object.
checkedAgainst: {repository: https://github.com/cloudnative-pg/cloudnative-pg, release: v1.30.0}
holdsData:
  - {group: postgresql.cnpg.io, kind: Cluster, what: the claims that hold its databases}
  - group: postgresql.cnpg.io
    kind: Database
    when: {spec.databaseReclaimPolicy: [delete]}
    what: the database in PostgreSQL
