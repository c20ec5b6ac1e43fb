"""Runs in ROS 2's Python. It starts the bridge, publishes joints to it, and prints four messages that it sends."""

import subprocess
import sys
from itertools import count

import rclpy
import zmq
from sensor_msgs.msg import JointState

with subprocess.Popen([sys.executable, sys.argv[1]]) as bridge:
    try:
        rclpy.init()
        publisher = rclpy.create_node("robot").create_publisher(JointState, "/joint_states", 10)
        socket = zmq.Context().socket(zmq.SUB)
        socket.subscribe(b"")
        socket.connect("tcp://127.0.0.1:5601")
        heard = 0
        for second in count(1):
            assert bridge.poll() is None
            order = 1 if second % 2 else -1
            joints = JointState(name=["knee", "hip"][::order], position=[2.0, 1.0][::order])
            joints.header.stamp.sec = second
            publisher.publish(joints)
            if socket.poll(100):
                print(*(frame.hex() for frame in socket.recv_multipart()))
                heard += 1
            if heard == 4:
                break
    finally:
        bridge.kill()
