"""Settings of the sockets: where samples come from and where results go."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from coincide.config.base import OptionalPath, Seconds, Settings
from coincide.config.live import NODE_ID, SPARKPLUG_NAMESPACE, ZEROMQ, LoginSettings, checked_address, protocol_of
from coincide.config.senders import LAYOUTS, Role, Sender


def _has_transport(endpoint: str) -> str:
    if not endpoint.startswith(("tcp://", "ipc://")):
        raise ValueError(f"{endpoint!r} is no endpoint. Write tcp://HOST:PORT or ipc://PATH")
    return endpoint


Endpoint = Annotated[str, AfterValidator(_has_transport)]

Address = Annotated[str, AfterValidator(checked_address)]

_MQTT_SENDERS = ("coincide", "json", "msgpack", "msgpack-numpy")


class LinkSettings(LoginSettings):
    """How a sensor's messages reach the daemon."""

    connect: Address | None = None
    """Where a ZeroMQ sender has bound, such as `tcp://127.0.0.1:5601` or `ipc:///run/ecg`; or `lsl://`,
    `mqtt://HOST:PORT`, `mqtts://HOST:PORT` or `opc.tcp://HOST:PORT`."""
    bind: Endpoint | None = None
    """The endpoint to bind, for a sender that connects."""
    topic: str | None = Field(default=None, max_length=255)
    """The ZeroMQ topic (matched whole unless it ends in `*`), LSL stream name, MQTT topic or OPC UA node id.
    Default: the sensor's name."""
    metric: str | None = None
    """The metric's name, where `topic` is one of Sparkplug B. Default: the sensor's name."""
    rebirth: bool = True
    """Whether a Sparkplug B node may be asked to send its birth again. Turn it off for a login that only reads."""
    socket: Literal["sub", "pull", "rep"] | None = None
    """`sub` for a PUB sender, `pull` for PUSH, `rep` for REQ. Default: `sub`, but `rep` for imagezmq with `bind`."""
    sender: Sender = "coincide"
    """The format of the messages. One without stamps makes `time_source` default to `arrival` or `counter`."""
    frames: tuple[Role, ...] | None = Field(default=None, min_length=1, max_length=8)
    """What each frame of a message holds. Default: the sender's own layout."""
    time_field: str | None = None
    """The dotted path of the stamp in the header: ISO 8601 text, or seconds unless `time_unit` says otherwise.
    For OPC UA, the clock: `source` or `server`."""
    value_fields: tuple[str, ...] = ()
    """Dotted paths of the values in the header, or an LSL stream's channel names. Several make one vector."""
    match: dict[str, str | int | bool] = Field(default={})
    """Take only messages whose header has these values, as in `{ "device.id" = 3 }`. For LSL, the stream's `type`,
    `source_id` or `hostname`."""
    dtype: str | None = None
    """The NumPy type of raw bytes, where the messages do not say."""
    shape: tuple[PositiveInt, ...] | None = None
    """The shape of one sample of raw bytes, where the messages do not say."""
    block: bool = False
    """Each message holds samples along its first axis, though it has one stamp or none. Needs `rate_hz`."""
    max_message_mib: int = Field(default=64, ge=1, le=1024)
    """Larger messages are rejected."""
    encrypt: bool = True
    """Whether `security.key`, if set, applies to this sensor. Turn it off for a sender without CURVE."""

    @model_validator(mode="before")
    @classmethod
    def _time_without_stamps(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or "time_source" not in cls.model_fields:
            return keys
        layout = next((layout for name, layout in LAYOUTS.items() if name == keys.get("sender")), None)
        if layout is None or layout.time_fields or keys.get("time_field") is not None:
            return keys
        if keys.get("time_source") == "stamp":
            raise ValueError(f"sender = {keys['sender']!r} has no stamps of its own. Name them in time_field")
        return {"time_source": "counter" if layout.block or keys.get("block") else "arrival"} | keys

    @model_validator(mode="before")
    @classmethod
    def _hold_where_only_changes_are_sent(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or "hold" not in cls.model_fields or keys.get("role", "input") != "input":
            return keys
        if any(keys.get(key) for key in ("window_s", "band_hz", "notch_hz", "dejitter")):  # It is a regular signal.
            return keys
        protocol = protocol_of(str(keys.get("connect")))
        return {"hold": True} | keys if protocol == "opcua" or _is_sparkplug(protocol, keys.get("topic")) else keys

    @model_validator(mode="after")
    def _fits_its_protocol(self) -> Self:
        self.check_login(self.connect or "")
        if self.metric and not self.is_sparkplug:
            raise ValueError(f"metric applies to MQTT topics that begin with {SPARKPLUG_NAMESPACE}/. Remove it")
        if self.protocol == "mqtt" and {"+", "#"} & set(self.topic or ""):
            remedy = f"`coincide init {self.connect} --topic '{self.topic}'` writes a sensor for each"
            raise ValueError(f"topic = {self.topic!r} would mix several topics in one sensor. {remedy}")
        if self.protocol == "opcua" and not NODE_ID.fullmatch(self.topic or ""):
            remedy = f"`coincide inspect {self.connect}` lists them"
            raise ValueError(f'topic must be a node id, such as "ns=2;s=Flow" or "nsu=urn:rig;i=7". {remedy}')
        if self.protocol == "opcua" and self.time_field not in (None, "source", "server"):
            raise ValueError(f"time_field = {self.time_field!r} is no clock of OPC UA. Write source or server")
        senders = _MQTT_SENDERS if self.protocol == "mqtt" and not self.is_sparkplug else ("coincide",)
        if self.protocol != ZEROMQ and (self.sender not in senders or self.socket or self.frames):
            raise ValueError(f"{self.connect} takes no socket or frames, and no sender but {', '.join(senders)}")
        return self

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.connect and self.bind:
            raise ValueError("connect and bind are both set. Use connect if the sender binds, else bind")
        if self.sender == "pupil" and (self.bind or (self.connect or "").startswith("ipc://")):
            raise ValueError("sender = 'pupil' needs connect, to Pupil Remote, as in tcp://127.0.0.1:50020")
        if self.frames and any(role.startswith("topic") for role in self.frames[1:]):
            raise ValueError(f"frames = {list(self.frames)} has a topic after the first frame. Write 'skip' there")
        return self

    @property
    def endpoint(self) -> str:
        """Whichever of `connect` and `bind` is set. Empty for a sensor that is not received live."""
        return self.connect or self.bind or ""

    @property
    def protocol(self) -> str:
        return protocol_of(self.connect or "")

    @property
    def is_sparkplug(self) -> bool:
        return _is_sparkplug(self.protocol, self.topic)

    @property
    def socket_type(self) -> str:
        return self.socket or ("rep" if self.sender == "imagezmq" and self.bind else "sub")


def _is_sparkplug(protocol: str, topic: object) -> bool:
    return protocol == "mqtt" and str(topic).startswith(f"{SPARKPLUG_NAMESPACE}/")


class MqttOutputSettings(LoginSettings):
    """A broker that gets events, status and read-outs as JSON."""

    connect: Address | None = None
    """The broker, as `mqtt://HOST:PORT` or `mqtts://HOST:PORT`. Default: none."""
    topic: str = Field(default="coincide", pattern=r"^[^+#$\x00][^+#\x00]*$", max_length=255)
    """What the topics begin with. Give each daemon its own."""
    every_s: Seconds = Field(default=1.0, ge=0.05)
    """The time between two rows, and the least between two status messages."""

    @model_validator(mode="after")
    def _is_a_broker(self) -> Self:
        if self.connect and protocol_of(self.connect) != "mqtt":
            raise ValueError(f"connect = {self.connect!r} is no broker. Write mqtt://HOST:PORT or mqtts://HOST:PORT")
        self.check_login(self.connect or "")
        return self


class OutputSettings(Settings):
    """Where embeddings, events and status are published."""

    bind: Endpoint = "tcp://127.0.0.1:5700"
    """The endpoint that subscribers connect to."""
    lsl: str | None = Field(default=None, pattern=r"^[\w. -]+$", max_length=128)
    """Also publish LSL streams, under this name. LSL has no keys, so it needs `security.allow_insecure`."""
    mqtt: MqttOutputSettings = MqttOutputSettings()
    expected: bool = False
    """Add to each row what each sensor should read (`expected.NAME`), and whether it is at fault (`disagrees.NAME`)."""


class SecuritySettings(Settings):
    """Who may talk to the daemon."""

    key: OptionalPath = None
    """The daemon's `.key_secret` file, from `coincide keygen`. It turns on CURVE for the output and every sensor."""
    clients: OptionalPath = None
    """The allow-list: a folder with the `.key` file of each sender and subscriber. It is read at each connection."""
    allow_insecure: bool = False
    """Allow binding beyond loopback without keys, and sending a password there unencrypted."""

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.key is None) != (self.clients is None):
            raise ValueError("key and clients go together, or anyone with the daemon's public key gets in. Set both")
        return self


class RecordSettings(Settings):
    """Recording of what arrives."""

    folder: OptionalPath = None
    """Record every message and its arrival time to MCAP files in this folder. Default: no recording."""
    file_mib: int = Field(default=256, ge=1)
    """A new file is begun at this size, or at a quarter of the budget if that is less."""
    budget_mib: int = Field(default=4096, ge=1)
    """The oldest recordings in the folder are deleted to keep it under this size."""
