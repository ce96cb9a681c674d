"""Which batch a slow env is profiled with."""

import pytest

from rollbench.bench.commands.profile.batches import with_quick_updates
from rollbench.bench.experiment import Experiment
from rollbench.config.settings import Settings


@pytest.mark.parametrize(
    ("steps_per_second", "given", "sizes"),
    [
        (20_000, {}, (2048, 512)),
        (250, {}, (256, 256)),
        (1, {}, (128, 128)),  # a rollout of 16 steps from each of 8 envs
        (250, {"minibatch_size": 1024}, (1024, 1024)),
        (250, {"batch_size": 2048}, (2048, 512)),
    ],
)
def test_the_batch_shrinks_as_far_as_the_users_settings_allow(steps_per_second, given, sizes):
    settings = Settings.parse({"env": "Synthetic-v0", "actors": 1, **given})
    options = with_quick_updates(Experiment(settings, None), set(given), steps_per_second).options
    assert (options.batch_size, options.minibatch_size) == sizes
    assert options.epochs == settings.epochs
