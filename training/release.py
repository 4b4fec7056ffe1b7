"""Decides whether a newly trained version goes live."""

from app.errors import InputError
from app.scoring.artifact import read_manifest
from app.scoring.compatibility import breaking_changes, live_manifest
from app.scoring.store import Store


def release_trained(store: Store, name: str, version: str, *, promote: bool) -> str:
    """Apply the rules, and say what happened."""
    new = read_manifest(store.folder(name, version))
    command = f"propensity promote {name} {version}"
    if promote:
        old = live_manifest(store, name)
        if old and (breaking := breaking_changes(old, new)):
            raise InputError(
                f"{version} was saved but is not live, as it would reject or mislead today's "
                f"callers ({'; '.join(breaking)}); update them, then run `{command} --force`"
            )
    elif new.metrics.auc_low <= 0.5:
        return f"It scores no better than chance, so it is not live. To overrule: {command}"
    if store.make_live(name, version, only_first=not promote):
        return f"{name} {version} is live."
    return f"{name} {store.live(name)} stays live. To switch: {command}"
