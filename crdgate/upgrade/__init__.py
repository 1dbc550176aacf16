"""What a change of CRDs does to the objects that use them."""
