- id: yaml.syntax
  severity: error
  summary: A file that looks like a manifest cannot be parsed.
  why: >-
    kubectl could not read the file either, so the broken document never reaches the cluster. The usual causes
    are a wrong indent, a tab, an unclosed quote or bracket, and a colon followed by a space in unquoted text.
    Other files are still checked.
  fix: >-
    Correct the text at the place shown. A parser can notice a fault late, so look at the lines above it too.
  bad: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      version: "7.2
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      version: "7.2"

- id: yaml.duplicate-key
  severity: error
  summary: A mapping sets the same key twice.
  why: >-
    Tools disagree on what this means: some keep the last value without a word, and others refuse the file.
    Either way, one of the values never reaches the cluster. A merge often leaves this behind, and so does a
    missing `---` between two objects.
  fix: >-
    Keep one of the keys. If they belong to two objects, put `---` between the objects.
  bad: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3
      version: "7.2"
      replicas: 1
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3
      version: "7.2"

- id: yaml.limit
  severity: error
  summary: A file is too large, too deep, or expands too far.
  why: >-
    A few lines of aliases can expand to gigabytes, so crdgate bounds what it reads. By default a file may
    have 64 MiB, and a document 200 levels of nesting and one million nodes after its aliases are expanded.
    What lies past a limit is not checked.
  fix: >-
    Split a large file, and remove aliases that multiply one another. If the file is not a manifest, leave it
    out of the paths that you check.
  bad: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      a: &a [x, x, x, x, x, x, x, x]
      b: &b [*a, *a, *a, *a, *a, *a, *a, *a]
      c: &c [*b, *b, *b, *b, *b, *b, *b, *b]
      d: &d [*c, *c, *c, *c, *c, *c, *c, *c]
      e: &e [*d, *d, *d, *d, *d, *d, *d, *d]
      f: &f [*e, *e, *e, *e, *e, *e, *e, *e]
      g: &g [*f, *f, *f, *f, *f, *f, *f, *f]
  good: |
    apiVersion: example.com/v1
    kind: Cache
    metadata:
      name: sessions
    spec:
      replicas: 3

- id: yaml.unreadable
  severity: error
  summary: A file cannot be read.
  why: >-
    The file is a symbolic link whose target is missing or lies outside the tree, or crdgate has no permission
    to read it. It may hold manifests, so the run cannot pass. A link is never followed out of the tree,
    because a commit could then show any file of the machine in a report.
  fix: >-
    Repair or remove the link, replace it with a copy of the file, or grant permission to read it.
