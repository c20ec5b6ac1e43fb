"""Runs ROS's ApproximateTimeSynchronizer for `benchmarks.alignment`, under the Python that has message_filters.

It reads JSON from standard input: `slop_s`, `queue`, and `messages`, each [sensor, stamp in ns] in order of arrival.
It writes the pairs of stamps, and the CPU time that the synchroniser took.
"""

import json
import sys
import time
from types import SimpleNamespace

import message_filters
import rospy


def main():
    job = json.load(sys.stdin)
    rospy.rostime.set_rostime_initialized(True)  # the wall clock, without a ROS master
    inputs = [message_filters.SimpleFilter(), message_filters.SimpleFilter()]
    pairs = []
    synchronizer = message_filters.ApproximateTimeSynchronizer(inputs, job["queue"], job["slop_s"])
    synchronizer.registerCallback(lambda one, other: pairs.append((one.t_ns, other.t_ns)))
    messages = [
        (inputs[sensor], SimpleNamespace(t_ns=t_ns, header=SimpleNamespace(stamp=rospy.Time(*divmod(t_ns, 10**9)))))
        for sensor, t_ns in job["messages"]
    ]
    began = time.process_time()
    for source, message in messages:
        source.signalMessage(message)
    json.dump({"cpu_s": time.process_time() - began, "pairs": pairs}, sys.stdout)


if __name__ == "__main__":
    main()
