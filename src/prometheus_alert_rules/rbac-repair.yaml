# Every control-plane machine reports on the same cluster, so `max without` makes one alert of theirs.
groups:
  - name: rbac-repair
    rules:
      - alert: RbacRepairErrors
        expr: max without (instance, juju_unit) (rbac_repair_errors > 0 and ignoring (code) rbac_repair_enforced == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Kubernetes RBAC has errors of the kind {{ $labels.code }}."
          description: "For the cause and the fix, run check, as a Juju action or as: rbac-repair check"
      # A tenant can cause this in its own namespace. Cluster-wide, it is also an error.
      - alert: RbacRepairOpenAccess
        expr: max without (instance, juju_unit) (rbac_repair_open_access) > 0
        labels: {severity: warning}
        annotations:
          summary: A binding gives wide access to everyone, or to all nodes or service accounts.
          description: "To see which, run check, as a Juju action or as: rbac-repair check"
      - alert: RbacRepairIdentitiesRefused
        expr: max without (instance, juju_unit) (rbac_repair_refused_identities) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing some identities.
          description: "To see who and what, run check, as a Juju action or as: rbac-repair check"
      - alert: RbacRepairGrantOverdue
        expr: max without (instance, juju_unit) (rbac_repair_overdue_grants) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A timed grant is still in force after its expiry time.
          description: "To end it, run revoke, as a Juju action or as: rbac-repair revoke --expired"
      - alert: RbacRepairRequestsPending
        expr: max without (instance, juju_unit) (rbac_repair_pending_requests) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: Permission requests have been waiting for an admin for four hours.
          description: "To list them, run requests, as a Juju action or as: rbac-repair requests"
      # A tenant can cause this too, by forging such a role in its own namespace.
      - alert: RbacRepairGivenBack
        expr: max without (instance, juju_unit) (rbac_repair_given_back_subjects) > 0
        labels: {severity: warning}
        annotations:
          summary: A subject was refused after narrow, and its probation gave it the permission back.
          description: "To see who and what, run check, as a Juju action or as: rbac-repair check"
      # Each watcher keeps its own part of the record, so these two are for each instance.
      - alert: RbacRepairWatchNotSaving
        expr: time() - (rbac_repair_watch_saved_timestamp_seconds > 0) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A watcher has stopped saving the record of use, and may not be guarding probations either.
          description: "For the cause, read the log of rbac-repair watch on {{ $labels.instance }}."
      - alert: RbacRepairWatchDropping
        expr: increase(rbac_repair_watch_dropped_batches_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A watcher cannot keep up and drops audit events, which leaves gaps in the record of use.
          description: "Give rbac-repair watch on {{ $labels.instance }} more CPU, or have the audit policy log less."
      # Juju can be set to run update-status as seldom as once an hour.
      - alert: RbacRepairNotChecking
        expr: >-
          time() - rbac_repair_last_check_timestamp_seconds > 3600
          or absent(rbac_repair_last_check_timestamp_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: RBAC is not being checked, so the other alerts of rbac-repair mean nothing.
          description: "For the cause, see juju status, or run: journalctl -u rbac-repair"
