"""Where things lie in a capture. Each file of a run stands alone, and begins with the metadata and the attachment."""

VERSION = 1

LIBRARY = "coincide"
"""In the MCAP header, and the name of the metadata: `version`, `run`, `part`, and `config` as JSON."""

TIMELINE = "timeline"
"""The attachment with the timeline's state when the run began, as a packed tree."""

STEPS = "coincide/steps"
"""Empty messages, each logged at a time to which the timeline was advanced."""

GAPS = "coincide/gaps"
"""Empty messages, each where some input could not be written."""

SENSORS = "sensors"
"""In the metadata of every other channel: its sensors, joined by commas.

Such a channel is named after an endpoint. Each of its messages is what one drain took from there, logged at the time
of arrival: a msgpack list of the source's messages, each a list of frames. Its publish time is the stamp of that
arrival, which is earlier only after the host's clock has been set back.
"""

FILE_PATTERN = "capture-*.mcap"
"""The names sort by age."""
