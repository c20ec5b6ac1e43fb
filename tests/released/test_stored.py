"""What a checkpoint holds is declared in one place, so that no change to a working object alters the format unseen."""

from msgspec import inspect

from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.values import InputSpec, SensorBatch, Tuples

IMMUTABLE_VALUES = {InputSpec, SensorBatch, Tuples, RunningCovariance}


def classes_in(part, found):
    if isinstance(part, tuple):
        for each in part:
            classes_in(each, found)
    elif isinstance(part, inspect.Type | inspect.Field) and getattr(part, "cls", None) not in found:
        if hasattr(part, "fields"):
            found.add(part.cls)
        classes_in(tuple(getattr(part, name) for name in part.__struct_fields__), found)
    return found


def test_a_checkpoint_holds_only_stored_structs_and_immutable_values():
    classes = classes_in(inspect.type_info(Checkpoint), set())
    assert {each for each in classes if not each.__module__.startswith("coincide.fusion.stored.")} == IMMUTABLE_VALUES
