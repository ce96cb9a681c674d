"""Today's service takes over a release's run store."""

import json

from click.testing import CliRunner

from rollbench.cli.main import cli
from tests.release.stored import losses, read
from tests.server.services import TOKEN, ended, scrape, served, tiny, values


def test_it_serves_the_old_runs_and_runs_the_queued_one(release):
    complete, cancelled, queued = json.loads((release / "service.json").read_text())
    folder = (release / "service").rename("data") / "runs" / complete["id"]
    files = {"result": "result.json", "report": "report.html", "log": "run.log"}
    contents = {artifact: (folder / name).read_bytes() for artifact, name in files.items()}
    rates = {str(p["actors"]): p["samples_per_second"]["median"] for p in read(folder)["points"]}

    with served(release) as service:

        def get(run):
            command = ["runs", "get", run["id"], "--json", f"--server=127.0.0.1:{service.port}"]
            return json.loads(CliRunner(env={"ROLLBENCH_TOKEN": TOKEN}).invoke(cli, command).stdout)

        client = service.client
        assert [run.id for run in client.runs()] == [queued["id"], cancelled["id"], complete["id"]]
        assert losses([complete, cancelled], [get(complete), get(cancelled)]) == []
        assert {name: client.fetch(complete["id"], name) for name in files} == contents
        assert client.submit(tiny(), request_id="first").id == complete["id"]
        metrics, rate = scrape(service.metrics_port), "rollbench_sweep_samples_per_second"
        assert values(metrics, rate, "actors", sweep=complete["id"]) == rates

        assert queued["state"] == "RUN_STATE_QUEUED"
        (point,) = ended(client, queued["id"]).points
        assert point.samples_per_second.median > 0
        assert losses(queued["settings"], get(queued)["settings"]) == []
        assert get(queued)["state"] == "RUN_STATE_COMPLETE"
