"""CRDs and built-in kinds, as compiled schemas, and the catalog that finds one for an object."""
