apiVersion: v2
name: crdgate-presync
description: An Argo CD PreSync Job that asks crdgate whether the sync may go ahead.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
