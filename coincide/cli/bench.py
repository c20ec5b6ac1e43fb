import math
import re

import click

from coincide.cli import _options
from coincide.errors import UserError

_SHAPE = re.compile(r"(?:(?P<points>[1-9]\d*):)?(?P<sample>[1-9]\d*(?:x[1-9]\d*){0,2})")
_MAX_INPUT_VALUES = 1 << 20


@click.command()
@click.argument("shapes", nargs=-1)
@click.option(
    "--seconds", type=click.FloatRange(0, 600), default=2.0, show_default=True, help="Time for each measurement."
)
@_options.overrides
def command(shapes: tuple[str, ...], seconds: float, overrides: tuple[str, ...]) -> None:
    """Measure how fast this machine serves and trains towers.

    Give one shape for each sensor: 64 for a vector, 60x80x3 for a picture as its tower sees it, or 250:3 for a window
    of 250 samples with 3 channels. The default is 64 64. The sensors are named s1, s2 and so on.
    """
    import torch

    from coincide.config import load_config
    from coincide.fusion.towers.budget import training_budget
    from coincide.fusion.values import InputSpec
    from coincide.tools.bench import measure

    specs = {}
    for number, text in enumerate(shapes or ("64", "64"), 1):
        match = _SHAPE.fullmatch(text)
        if not match:
            raise UserError(f"{text!r} is no shape. Write one as 64, 60x80x3 or 250:3.")
        spec = specs[f"s{number}"] = InputSpec(tuple(map(int, match["sample"].split("x"))), int(match["points"] or 0))
        if math.prod(spec.input_shape) > _MAX_INPUT_VALUES:
            raise UserError(f"{text!r} has over {_MAX_INPUT_VALUES:,} values. Give the size after shrinking.")
    if len(specs) < 2:
        raise UserError(f"One shape is not enough. Give one for each sensor, as in: coincide bench {shapes[0]} 64")
    config = load_config(None, [*(f"sensors.{name}.topic={name}" for name in specs), *overrides])
    torch.set_num_threads(1)
    speeds = measure(config, specs, seconds)

    click.echo(f"Serving on {config.learning.serve_device}, towers alone, one thread")
    for rows, rate in speeds.rows_per_s.items():
        click.echo(f"  {f'{rows} in a call':20}{rate:12,.0f} rows/s")
    click.echo(f"Training on {speeds.device}, {speeds.batch_size} tuples a step, one thread")
    click.echo(f"  {'a plain eager loop':20}{speeds.eager_steps_per_s:12,.0f} steps/s")
    for name, rate in speeds.steps_per_s.items():
        click.echo(f"  {name:20}{rate:12,.0f} steps/s, {rate / speeds.eager_steps_per_s:.1f} times that loop")
    wanted = training_budget(config.learning, specs.values()).steps_per_s
    pace = speeds.steps_per_s["as configured"] / wanted
    click.echo(f"At learning.steps_per_s = {wanted:g}, learning keeps up with data at {pace:.1f} times real time.")
