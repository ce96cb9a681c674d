"""Defines the format of the files in which a measured command records its env steps.

A stream is the steps that one thread takes in one class of env, from one place in the trainer's
code. NAME.json describes it. NAME.steps holds doubles: a row of running totals, a ring of the most
recent calls, and then the marks. A mark is a snapshot of the totals, which is appended whenever a
step begins at least `MARK_SECONDS` after the previous mark.
"""

import os

FOLDER = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120

MARK_SECONDS = 0.005

FIELDS = range(11)
# These columns are running sums. A turn is a run of calls during which the thread stepped no other
# stream.
STEPS, EPISODES, STEP_SECONDS, RESET_SECONDS, CALLS, TURNS = SUMS = FIELDS[:6]
# These describe a moment. FRESH is 1 if the step that begins then is the first of an episode.
# DECLARED is 1 if the trainer named the env, and ON_DEVICE if its episodes' ends are on a GPU.
TIME, ENVS, FRESH, DECLARED, ON_DEVICE = STATES = FIELDS[6:]

RING_CALLS = 256
BEGAN, ENDED, IS_STEP = CALL_FIELDS = range(3)
HEADER_DOUBLES = len(FIELDS) + RING_CALLS * len(CALL_FIELDS)

# Each of these files holds doubles, which are the times at which something happened.
OPTIMIZER_MADE = "optimizer-made"  # A torch optimizer was created.
UPDATES = "updates"  # A torch optimizer took a step.
JAX_IMPORTED = "jax-imported"
OPTAX_IMPORTED = "optax-imported"
OPTAX_APPLIED = "optax-applied"  # In compiled code, an optax update is seen only during tracing.

# A stream's origin says how its env was detected.
LIBRARY = "library"  # Its class derives from a base class of an env library, or was declared.
FOUND = "found"  # Its class merely has `step` and `reset`, and returns what an env returns.
REPORTED = "reported"  # The trainer reported a number of steps itself.
