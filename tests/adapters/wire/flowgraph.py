"""Three GNU Radio sinks, for the system's Python. It runs until its standard input is closed."""

import sys

import pmt
from gnuradio import blocks, gr, zeromq

plain, tagged, keyed = sys.argv[1:]

VALUES = [
    pmt.PMT_T,
    pmt.PMT_NIL,
    pmt.intern("text"),
    pmt.from_long(7),
    pmt.from_long(1 << 40),
    pmt.from_complex(1j),
    pmt.make_tuple(pmt.from_uint64(1), pmt.from_double(0.5)),
    pmt.cons(pmt.PMT_F, pmt.make_vector(2, pmt.PMT_T)),
    pmt.to_pmt({"gain": 3, "inner": {"x": 1.5}}),
    *(getattr(pmt, f"init_{kind}{bits}vector")(3, [1, 2, 3]) for kind in "us" for bits in (8, 16, 32, 64)),
    *(getattr(pmt, f"init_{kind}{bits}vector")(3, [1, 2, 3]) for kind in "fc" for bits in (32, 64)),
]
tags = [gr.python_to_tag((i * 900, pmt.intern("key"), value, pmt.PMT_F)) for i, value in enumerate(VALUES)]

graph = gr.top_block()
ramp = blocks.vector_source_c([complex(i, -i) for i in range(20_000)], False, 1, tags)
graph.connect(ramp, zeromq.push_sink(gr.sizeof_gr_complex, 1, plain, 100, False, -1))
graph.connect(ramp, zeromq.push_sink(gr.sizeof_gr_complex, 1, tagged, 100, True, -1))
graph.connect(
    blocks.vector_source_f([1, 2], True, 2),
    blocks.throttle(2 * gr.sizeof_float, 50_000),
    zeromq.pub_sink(gr.sizeof_float, 2, keyed, 100, False, -1, "rx"),
)
graph.start()
sys.stdin.read()
graph.stop()
graph.wait()
