"""The traffic between a daemon and its learner on a Dask worker: python -m benchmarks.cluster_learner

Two sensors of 64 channels send 100 samples a second, with the default settings. The worker trains on the CPU.
"""

import time

from distributed import LocalCluster

from benchmarks.live_rig import LAP_S, LiveRig
from coincide.config.memory import MIB
from coincide.simulation import vector_rig

MEASURE_S = 60
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def counts(rig):
    status = rig.status()
    learner = status["service"]["learner"]
    return time.monotonic(), learner["sent_bytes"], learner["received_bytes"], status["model"]


def main():
    streams = vector_rig(0, LAP_S, rates_hz=(100, 100), channels=(64, 64)).streams
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, resources={"GPU": 1}, **ON_LOOPBACK) as cluster,
        LiveRig("ab", f'learning.scheduler = "{cluster.scheduler_address}"') as rig,
    ):
        rig.start()
        rig.wait_for(lambda: rig.status()["model"] or rig.play_on(streams, speed=1))
        before = counts(rig)
        for _ in range(MEASURE_S):
            rig.play_on(streams, speed=1)
        seconds, sent, received, models = (now - then for now, then in zip(counts(rig), before, strict=True))
    print(f"In {seconds:.0f} s, {models} models were served.")
    print(f"Sent: {sent / MIB / seconds:.3f} MiB/s. Received: {received / MIB / seconds:.3f} MiB/s.")


if __name__ == "__main__":
    main()
