"""The profiler records only the thread that it was started in."""

import pstats
import threading

from rollbench.bench.commands.profile.profiler import Profiler


def test_another_threads_calls_stay_out_of_the_profile(tmp_path):
    asked, answered = threading.Semaphore(0), threading.Semaphore(0)

    def answer():
        asked.acquire()
        answered.release()

    def ask():
        asked.release()
        answered.acquire()

    def loop():
        for _ in range(20):
            ask()

    other = threading.Thread(target=lambda: [answer() for _ in range(20)])
    other.start()
    profiler = Profiler(tmp_path)
    with profiler("env"):
        loop()
    other.join()
    (file,) = profiler.files("env")
    entries = {key[2]: entry for key, entry in pstats.Stats(str(file)).stats.items()}
    assert "answer" not in entries
    assert {key[2]: edge[:2] for key, edge in entries["ask"][4].items()} == {"loop": (20, 20)}
    assert {key[2] for key in entries["acquire"][4]} == {"ask"}
