"""What every other package builds on: findings, errors, limits, caches and Go's syntaxes."""
