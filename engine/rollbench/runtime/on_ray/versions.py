"""Explains how to mend a mismatch between this process's Ray and a cluster's."""

import re
import sys

from rollbench.core.errors import BadInput

OLDEST_RAY, NEWEST_RAY = (2, 56), (2, 61)
"""The minor versions that pyproject.toml allows."""

# Ray has no public way to ask for a cluster's versions, but its error states them.
_CLUSTERS = re.compile(r"cluster was started with:\s+Ray: ((\d+)\.(\d+)\S*)\s+Python: (\S+)")


def refuse_other_versions(error: str) -> None:
    """Raise `BadInput` if this error of `ray.init` is about the versions of Ray or Python."""
    if not (found := _CLUSTERS.search(error)):
        return
    version, minor, python = found[1], (int(found[2]), int(found[3])), found[4]
    opening = f"the cluster runs Ray {version} on Python {python}, and a driver must match it."
    if not OLDEST_RAY <= minor <= NEWEST_RAY:
        oldest, newest = ("{}.{}".format(*each) for each in (OLDEST_RAY, NEWEST_RAY))
        raise BadInput(
            f"{opening} rollbench works with Ray {oldest} to {newest}. Run this here and on every "
            f"node, and then restart the cluster:\npip install 'ray=={newest}.*'"
        )
    if python.split(".")[:2] != list(map(str, sys.version_info[:2])):
        raise BadInput(
            f"{opening} Make an environment with Python {python}, install rollbench in it, and "
            f"run:\npip install ray=={version}"
        )
    raise BadInput(f"{opening} Run:\npip install ray=={version}")
