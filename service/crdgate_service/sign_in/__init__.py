"""Who sent a request, and how people sign in and out."""
