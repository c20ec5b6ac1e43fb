"""The live service: sockets, the learner process, checkpoints, metrics, control and the page, on one event loop."""
