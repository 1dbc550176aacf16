"""Where CRDs come from."""
