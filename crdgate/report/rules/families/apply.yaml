- id: apply.refused
  severity: error
  summary: The object is valid, but the way in which its app applies it fails.
  why: >-
    Flux applies server-side, as do a new Helm release and Argo CD with `ServerSideApply=true`. That refuses two list
    items with one key, such as an env name or a port, and a null in a custom resource. It also keeps the defaults of
    the stored object, which the new manifest may contradict: `rollingUpdate` stays under `type: Recreate`.

    Argo CD applies client-side by default. That copies the object into an annotation of at most 256 KiB, and cannot
    patch some lists that hold a key twice.

    Neither way takes an object with only `generateName`, unless it is a hook. Neither controller puts an object
    in `default` when it and its app name no namespace.
  fix: >-
    Follow the finding's help: remove the repeat or the null, name the object and its namespace, or apply a large
    object server-side. To be rid of a stored default, write it out in one commit and remove it in the next.
