- id: settings.exemption-expired
  severity: warning
  summary: An exemption is past its date.
  why: >-
    The findings that it covered count in full again, and as new: the baseline passed only thanks to it.
  fix: >-
    Fix the findings and remove the exemption, or give it a new date in a pull request of its own.

- id: settings.exemption-unused
  severity: warning
  summary: An exemption matches no finding.
  why: >-
    It is misspelt, or no longer needed, or names a rule of the organisation, from which a repository cannot
    be exempt. Left in place, it could hide a later mistake.
  fix: >-
    Remove or correct it, unless it was merged ahead of the change that needs it.

- id: settings.unknown-rule
  severity: warning
  summary: The `rules` setting names a rule that does not exist.
  why: >-
    The setting has no effect, so the rule that was meant keeps its usual severity.
  fix: >-
    Correct the id. `crdgate explain` lists them all.
