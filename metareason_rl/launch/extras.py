"""What is installed, and how to get an extra that is not."""

import importlib.metadata


def installed(distribution: str) -> bool:
    return next(iter(importlib.metadata.distributions(name=distribution)), None) is not None


def how_to_install(extra: str) -> str:
    """Returns a command that works from any folder, however the package itself was installed."""
    needs = (line.partition(";") for line in importlib.metadata.requires("metareason-rl") or ())
    pins = [pin.strip() for pin, _, marker in needs if marker.replace('"', "'").strip() == f"extra == '{extra}'"]
    return f"Install the {extra} extra, on every node: pip install {' '.join(pins)}"
