"""A daemon whose learner is on a Dask cluster in a second network namespace, behind TLS and a link that can be cut.

`test_cluster_learner.py` runs this in a namespace that has only loopback, so nothing else can be reached.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

from tests.daemon.plant import Plant

IP = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
NEAR = "192.0.2.1"
FAR = "192.0.2.2"
SCHEDULER = f"tls://{FAR}:8786"


class FarSide(ExitStack):
    """The other namespace, with the link to it and the cluster in it."""

    def build(self):
        holder = self._start(["unshare", "--net", "sh", "-c", "echo; exec sleep 600"], stdout=subprocess.PIPE)
        holder.stdout.readline()
        self._enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        for words in (
            f"link add near type veth peer name far netns {holder.pid}",
            f"address add {NEAR}/24 dev near",
            "link set near up",
        ):
            subprocess.run([IP, *words.split()], check=True)
        for words in ("link set lo up", f"address add {FAR}/24 dev far", "link set far up"):
            self.ip(words)

    def ip(self, words):
        subprocess.run([*self._enter, IP, *words.split()], check=True)

    def start_scheduler(self):
        self.scheduler = self._dask("scheduler", "--host", SCHEDULER)

    def start_worker(self):
        self.worker = self._dask("worker", SCHEDULER, "--host", FAR, "--no-nanny", "--resources", "GPU=1")

    def _dask(self, *arguments):
        patient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "60s"}
        line = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return self._start([*self._enter, *line], env=patient)

    def _start(self, line, **options):
        process = self.enter_context(subprocess.Popen(line, **options))
        self.callback(process.kill)
        return process


def trust_one_certificate(folder):
    key = folder / "key.pem"
    certificate = folder / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dask"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    os.environ["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(certificate)
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        os.environ[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(certificate)
        os.environ[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = str(key)


def learner(plant):
    return plant.status()["service"]["learner"]


def learner_events(plant):
    return [event["kind"] for event in plant.status()["events"] if event["kind"].startswith("learner-")]


def survives(plant, harm, mend):
    space = plant.status()["space"]
    earlier = learner_events(plant)
    harm()
    assert plant.fresh_rows()["space"] == space
    plant.wait_for(lambda: learner_events(plant) == [*earlier, "learner-lost"])
    assert "out of reach" in learner(plant)["problem"]
    assert "out of reach" in plant.ctl("status").output
    last_model = plant.status()["model"]
    assert plant.fresh_rows()["model"] == last_model

    mend()
    plant.wait_for(lambda: learner_events(plant) == [*earlier, "learner-lost", "learner-back"])
    plant.feed_until(lambda: plant.status()["model"] > last_model)
    assert plant.fresh_rows()["space"] == space
    assert learner(plant)["problem"] is None


def main():
    os.environ["DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP"] = "11s"  # The least that Dask takes.
    os.environ["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "10s"
    with Plant(f'learning.scheduler = "{SCHEDULER}"') as plant, FarSide() as far:
        trust_one_certificate(plant.folder)
        far.build()
        far.start_scheduler()
        far.start_worker()
        plant.start()
        plant.wait_for(lambda: learner(plant)["up"])
        plant.fresh_rows()
        assert learner(plant)["worker"].startswith(f"tls://{FAR}:")
        assert learner(plant)["sent_bytes"] > 10_000
        assert learner(plant)["received_bytes"] > 10_000

        def start_both():
            far.worker.kill()
            far.start_scheduler()
            far.start_worker()

        survives(plant, lambda: far.ip("link set far down"), lambda: far.ip("link set far up"))
        survives(plant, far.worker.kill, far.start_worker)
        survives(plant, far.scheduler.kill, start_both)
        assert plant.stop() == 0
        print(plant.log)


if __name__ == "__main__":
    main()
