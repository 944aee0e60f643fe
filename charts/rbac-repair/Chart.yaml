apiVersion: v2
name: rbac-repair
description: Runs rbac-repair watch, which keeps the record of who uses which permissions.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.21.0-0"
