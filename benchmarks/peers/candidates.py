"""The settings to try for each peer library, so that it is compared at its fastest one."""

Candidate = tuple[str, list[str]]

WORKLOADS = (
    "sb3-ppo",
    "sb3-pixels",
    "sb3-recurrent",
    "sbx-sac",
    "sbx-dqn",
    "sample-factory-ppo",
    "sample-factory-pixels",
    "rejax-ppo",
    "rllib-ppo",
    "rllib-sac",
)
# Networks this small gain nothing from more threads.
_MOST_THREADS = 8


def candidates(workload: str, cores: int) -> list[Candidate]:
    """Return the scripts and arguments to try. The caller adds `--seconds` and `--native`."""
    threads = min(cores, _MOST_THREADS)
    match workload:
        case "sb3-ppo":
            settings = [f"--vec dummy --threads {n}" for n in (1, threads)]
            # One process for each of 64 envs can be the fastest setting only on many cores.
            if cores >= 8:
                settings.append(f"--vec subproc --threads {threads}")
        case "sbx-sac" | "sbx-dqn":
            settings = [f"--train-freq {n}" for n in (8, 32)]
        case "sample-factory-ppo" | "sample-factory-pixels":
            pixels = ["--pixels"] * workload.endswith("pixels")
            workers = (0, 1) if cores < 4 else (0, 1, 2, 4)
            return [("sample_factory_ppo.py", [*pixels, "--workers", str(n)]) for n in workers]
        case "rejax-ppo":
            settings = [f"--iterations {n}" for n in (1, 8)]
        case "sb3-pixels" | "sb3-recurrent":
            settings = [f"--threads {n}" for n in (1, threads)]
        case "rllib-ppo":
            # Runners and learner take turns, so each may use every core. The runners share the
            # 64 envs equally, and a single one would add only transfers to sampling in-process.
            runners = max(n for n in (0, 2, 4, 8, 16) if n <= cores)
            pairs = ((0, threads), (runners, 1), (runners, threads))
            settings = [f"--runners {r} --threads {n}" for r, n in pairs]
        case "rllib-sac":
            pairs = ((0, 1), (0, threads), (min(1, cores - 1), 1))
            settings = [f"--runners {r} --threads {n}" for r, n in pairs]
        case _:
            raise ValueError(f"unknown workload {workload!r}; choose from {', '.join(WORKLOADS)}")
    script = workload.replace("-", "_") + ".py"
    return [(script, setting.split()) for setting in dict.fromkeys(settings)]
