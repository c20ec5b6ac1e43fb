"""What the daemon is measured against: python -m benchmarks.baselines script|bare LEFT RIGHT OUT.

`script` is what a user would write instead: an await for each message, a torch call for each pair, and no learning.
`bare` only takes messages off the sockets, which no Python program that reads them can beat.
"""

import asyncio
import sys

import msgpack
import numpy as np
import zmq
import zmq.asyncio

CHANNELS = 64
HIDDEN = 128
DIMS = 16
BARE_REPORT_EVERY = 1000


def open_sockets(context, sources, sink):
    output = context.socket(zmq.PUB)
    output.sndhwm = 0
    output.bind(sink)
    inputs = [context.socket(zmq.SUB) for _ in sources]
    for socket, source in zip(inputs, sources, strict=True):
        socket.connect(source)
        socket.subscribe(b"")
    return inputs, output


def embedding_message(**arrays):
    body = {key: {"dtype": a.dtype.name, "shape": a.shape, "data": a.tobytes()} for key, a in arrays.items()}
    return [b"embedding", msgpack.packb(body)]


async def script(sources, sink):
    import torch
    from torch.nn import GELU, Linear, Sequential

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    towers = [
        Sequential(Linear(CHANNELS, HIDDEN), GELU(), Linear(HIDDEN, HIDDEN), GELU(), Linear(HIDDEN, DIMS))
        for _ in sources
    ]
    inputs, output = open_sockets(zmq.asyncio.Context(), sources, sink)
    halves = {}

    async def follow(socket, tower):
        while True:
            _, header, data = await socket.recv_multipart()
            t_ns = msgpack.unpackb(header)["t_ns"]
            pair = halves.setdefault(t_ns, [])
            pair.append((tower, torch.frombuffer(bytearray(data), dtype=torch.float32)))
            if len(pair) == 2:
                (first, x), (second, y) = halves.pop(t_ns)
                z = (first(x) + second(y)) / 2
                await output.send_multipart(embedding_message(t_ns=np.array([t_ns]), z=z.numpy()[None]))

    await asyncio.gather(*map(follow, inputs, towers))


def bare(sources, sink):
    inputs, output = open_sockets(zmq.Context(), sources, sink)
    report = embedding_message(t_ns=np.zeros(BARE_REPORT_EVERY, np.int64))
    while True:
        for socket in inputs:
            receive = socket.recv
            for _ in range(BARE_REPORT_EVERY):
                receive(), receive(), receive()
        output.send_multipart(report)


if __name__ == "__main__":
    kind, *sources, sink = sys.argv[1:]
    if kind == "script":
        asyncio.run(script(sources, sink))
    else:
        bare(sources, sink)
