- id: sync.data-loss
  severity: error
  summary: The sync destroys something that holds data.
  why: >-
    What leaves an app that prunes is deleted.
  fix: >-
    Keep the object, or opt it out of pruning.

- id: sync.order
  severity: error
  summary: The sync can never succeed in the order given.
  why: >-
    An object needs something that is applied only after it.
  fix: >-
    Apply what it needs first.

- id: sync.no-effect
  severity: warning
  summary: The change will not reach the cluster.
  why: >-
    The controller does not apply it.
  fix: >-
    Have the controller apply it.

- id: sync.conflict
  severity: error
  summary: Two apps deploy one object to one cluster, or two generated apps share a name.
  why: >-
    Each app puts its own version back at every sync, and the first that drops the object deletes it for both. It only
    warns if the two versions agree. An ApplicationSet that gives two Applications one name updates neither.
  fix: >-
    Keep the object in one app. In a set, put what tells the Applications apart into the template's name.

- id: sync.forbidden
  severity: error
  summary: An AppProject, or the Pod Security level of a Namespace, refuses it.
  why: >-
    Argo CD syncs nothing of an Application whose source, destination or kinds its project does not allow. A workload
    that breaks its Namespace's enforced Pod Security level is stored and looks synced, but never gets a pod.
  fix: >-
    Change the Application or the workload, or widen the project or the Namespace's level.
