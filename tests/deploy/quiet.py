"""Settings that stop a Ray head from contacting outside hosts."""

import secrets
import sys

from tests.deploy.hosts import SYSTEM_PATH, Host


def quiet_variables(host: Host) -> dict[str, str]:
    """Prepare a host's home folder, and return the variables that keep a test's own Ray offline."""
    host.path("/root/ray_bootstrap_config.yaml").write_text("{}")
    return {
        "PATH": f"{sys.prefix}/bin:{SYSTEM_PATH}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
    }


def assert_ray_is_quiet(head: Host, home: str) -> None:
    [server] = head.processes("gcs_server")
    variables = (server / "environ").read_text().split("\0")
    assert "RAY_USAGE_STATS_ENABLED=0" in variables
    assert "RAY_USAGE_STATS_REPORT_URL=disabled" in variables
    assert f"HOME={home}" in variables
    assert head.path(f"{home}/ray_bootstrap_config.yaml").is_file()
