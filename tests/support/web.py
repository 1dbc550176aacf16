"""Probing HTTP servers that may not be up yet."""

import httpx


def answers(url: str, client: httpx.Client | None = None) -> bool:
    """Whether `url` answers 200."""
    try:
        return (client.get(url) if client else httpx.get(url, trust_env=False, verify=False)).status_code == 200
    except httpx.TransportError:
        return False
