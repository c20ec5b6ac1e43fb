"""Sparkplug payloads, encoded by Google's protobuf from the field numbers of the schema."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

NOW_MS = 1_700_000_000_000

_MESSAGES = {
    "Value": "3 uint32 int_value, 8 string string_value",
    "Properties": "1 string* keys, 2 Value* values",
    "Metric": "1 string name, 2 uint64 alias, 3 uint64 timestamp, 4 uint32 datatype, 5 bool is_historical, "
    "7 bool is_null, 9 Properties properties, 10 uint32 int_value, 11 uint64 long_value, 12 float float_value, "
    "13 double double_value, 14 bool boolean_value, 15 string string_value, 16 bytes bytes_value",
    "Payload": "1 uint64 timestamp, 2 Metric* metrics, 3 uint64 seq, 4 string uuid, 5 bytes body",
}


def _payload_class():
    file, field = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, kind, key in map(str.split, fields.split(", ")):
            label, kind = field.LABEL_REPEATED if "*" in kind else field.LABEL_OPTIONAL, kind.rstrip("*")
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=key, number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def data(seq, *metrics, ms=None):
    return Payload(seq=seq, metrics=metrics, timestamp=ms or NOW_MS + (seq or 0)).SerializeToString()


def birth(seq, *metrics, session=1):
    return data(seq, {"name": "bdSeq", "datatype": 8, "long_value": session}, *metrics)


def compressed(body):
    return Payload(uuid="SPBV1.0_COMPRESSED", body=body).SerializeToString()


def is_rebirth(raw):
    (metric,) = Payload.FromString(raw).metrics
    return (metric.name, metric.datatype, metric.boolean_value) == ("Node Control/Rebirth", 11, True)
