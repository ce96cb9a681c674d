"""Checks that a running Ray head has what stops it from contacting outside hosts."""

from tests.deploy.hosts import Host


def assert_ray_is_quiet(head: Host, home: str) -> None:
    [server] = head.processes("gcs_server")
    variables = (server / "environ").read_text().split("\0")
    assert "RAY_USAGE_STATS_ENABLED=0" in variables
    assert "RAY_USAGE_STATS_REPORT_URL=disabled" in variables
    assert f"HOME={home}" in variables
    assert head.path(f"{home}/ray_bootstrap_config.yaml").is_file()
