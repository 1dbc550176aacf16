- id: render.failed
  severity: error
  summary: kustomize or helm cannot render this.
  why: >-
    Flux, Argo CD or your pipeline would fail at the same step, so none of these objects would reach the cluster,
    and none was checked. The usual causes are a file that is missing, a patch whose target is gone, a cycle of
    bases, a template error, a pinned version that does not exist and a Flux variable that nothing defines. A path or symlink that leaves the repository is refused too, and so is a render
    that passes the limits on time, memory or output.
  fix: >-
    Fix what the message names. It gives the renderer's own words, without a Secret's values.

- id: render.unavailable
  severity: error
  summary: The program that renders this is not installed.
  why: >-
    crdgate runs the real kustomize and helm, so that it checks what they produce. Without the program these
    objects cannot be checked, and what was not checked must not pass as valid.
  fix: >-
    Install the program and put it on `PATH`. For kustomizations, `kubectl` is enough.
