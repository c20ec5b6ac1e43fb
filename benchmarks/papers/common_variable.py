"""Sections 5.1 to 5.4 of Shaham and Lederman's paper on common variable learning, with their recipe and our default."""

import time
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks.papers.rivals import alternating_diffusion, deep_cca
from coincide import CommonVariable
from coincide.simulation import picture_and_tone, spinning_figures

TRAINING_ROWS = 10_000
TEST_ROWS = 2_000
RATE_HZ = 10
TRAINING_PICTURES = 7_000
TRAINING_TURNS = 3
TEST_TURNS = 6
DEEP_CCA_STEPS = 300

_PAPER = {"loss": "siamese", "tower": "mlp", "dims": 100, "pretrain_steps": 100}
RECIPES = {
    "figures": _PAPER | {"hidden": (150, 150), "optimiser": "lbfgs", "steps": 60, "weight_penalty": 1e-6},
    "tone": _PAPER | {"hidden": (100, 100), "optimiser": "sgd", "steps": 3000, "rate": 0.1, "dropout": 0.02},
    "rotation": _PAPER | {"hidden": (150, 150), "optimiser": "lbfgs", "steps": 100, "weight_penalty": 1e-6},
}
PUBLISHED = {"figures": 95.96, "tone": 95.8, "rotation": 99.44}


class Rendered(NamedTuple):
    train: list[np.ndarray]
    test: list[np.ndarray]
    common: np.ndarray
    """The cosine and sine of the shared angle in each test row."""
    private: np.ndarray

    @classmethod
    def by(cls, rig, seed):
        simulation = rig(seed, (TRAINING_ROWS + TEST_ROWS) / RATE_HZ, rate_hz=RATE_HZ)
        blocks = list(simulation.streams.values())
        t_ns = blocks[0].t_ns[TRAINING_ROWS:]
        train, test = zip(*(np.split(block.data, [TRAINING_ROWS]) for block in blocks), strict=True)
        return cls(list(train), list(test), simulation.common(t_ns), simulation.private(t_ns))


def thinned(views, stride):
    return [view[:, ::stride, ::stride].copy() if view.ndim > 2 else view for view in views]


def models(name, train, test, seed, stride=1):
    """Fits our default and the paper's recipe, and prints how they do. Yields each with its test rows."""
    for method, params, step in (("default", {}, 1), ("the paper's recipe", RECIPES[name], stride)):
        began = time.process_time()
        rows = thinned(test, step)
        model = CommonVariable(random_state=seed, **params).fit(thinned(train, step))
        how = f"{model.towers_[0].kind} tower, {time.process_time() - began:.0f} s of CPU"
        print(f"{name}, {method}: accuracy {100 * model.score(rows):.2f}% (published {PUBLISHED[name]}%); {how}")
        yield method, model, rows


def explained(points, truth):
    """R² of reading the truth in the later half of the rows from the ten nearest in the earlier half."""
    half = len(points) // 2
    guess = truth[KDTree(points[:half]).query(points[half:], 10)[1]].mean(axis=1)
    return 1 - np.square(guess - truth[half:]).mean() / truth[half:].var(axis=0).mean()


def common_variable(name, rig, seed, stride):
    data = Rendered.by(rig, seed)
    fitted = models(name, data.train, data.test, seed, stride)
    embeddings = {method: model.transform(rows) for method, model, rows in fitted}
    if name == "figures":
        paper_training = RECIPES[name]
        train = thinned(data.train, stride)
        test = thinned(data.test, stride)
        z = deep_cca(train, test, paper_training["hidden"], paper_training["dims"], DEEP_CCA_STEPS, seed)
        embeddings["deep CCA"] = z[:1]  # its two outputs are correlated, but do not share coordinates
    embeddings["alternating diffusion"] = [alternating_diffusion(data.test)]

    figure = Figure(figsize=(2.3 * (len(embeddings) + 1), 2.4), layout="constrained")
    panels = figure.subfigures(1, 2, width_ratios=[1, len(embeddings)])
    for axes, view in zip(panels[0].subplots(2), data.test, strict=True):
        axes.imshow(view[0], cmap="gray") if view.ndim > 2 else axes.plot(view[0], linewidth=0.8)
        axes.set_axis_off()
    for axes, (method, z) in zip(panels[1].subplots(1, len(embeddings)), embeddings.items(), strict=True):
        points = CommonVariable.reduce(np.concatenate(z))
        scores = (explained(points[:TEST_ROWS], truth) for truth in (data.common, data.private))
        print("{}, {}: R² from the diffusion map: common {:.3f}, private {:.3f}".format(name, method, *scores))
        axes.scatter(*points.T, c=np.tile(np.arctan2(*data.common.T), len(z)), cmap="hsv", s=4, linewidths=0)
        axes.set(title=method, xticks=[], yticks=[])
    return figure


def turned_twice(pictures, times, rng):
    """Two views of each picture at random angles, cut to a disc so that the corners do not give the angle away."""
    centred = np.indices(pictures.shape[1:]) - (pictures.shape[1] - 1) / 2
    inside = np.square(centred).sum(axis=0) < centred.max() ** 2
    many = np.tile(pictures, (times, 1, 1))
    return [
        inside * np.stack([ndimage.rotate(each, 360 * rng.random(), reshape=False, order=1) for each in many])
        for _ in range(2)
    ]


def rotation(archive, seed):
    rng = np.random.default_rng(seed)
    seen, unseen = np.split(rng.permutation(np.load(archive)["images"]), [TRAINING_PICTURES])
    train = turned_twice(seen, TRAINING_TURNS, rng)
    test = turned_twice(unseen, TEST_TURNS, rng)
    figure = Figure(figsize=(8, 2.4), layout="constrained")
    for axes, (method, model, _) in zip(figure.subplots(1, 2), models("rotation", train, test, seed), strict=True):
        one, same = (model.transform([view, None])[0] for view in test)
        gaps = [np.linalg.norm(one - other, axis=1) for other in (same, np.roll(same, 1, axis=0))]
        within, between = np.median(gaps, axis=1)
        print(f"rotation, {method}: median distance {within:.2f} within a picture, {between:.2f} between two")
        bins = np.linspace(0, np.quantile(gaps[1], 0.99), 80)
        for each, label in zip(gaps, ("the same picture, turned", "another picture"), strict=True):
            axes.hist(each, bins, label=label, alpha=0.7, log=True)
        axes.set(title=method, xlabel="distance between the first tower's outputs")
    axes.legend(frameon=False)
    return figure


@click.command(help=__doc__ + " ARCHIVE is an .npz whose `images` are Caltech-101 in grey, 50 × 50.")
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--figures", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option("--only", type=click.Choice(list(RECIPES)), multiple=True)
@click.option("--stride", default=1, help="To save time, give MLPs every nth row and column of a rendered frame.")
@click.option("--seed", default=0)
def main(archive, figures, only, stride, seed):
    experiments = {
        "figures": lambda: common_variable("figures", spinning_figures, seed, stride),
        "tone": lambda: common_variable("tone", picture_and_tone, seed, stride),
        "rotation": lambda: rotation(archive, seed),
    }
    for name in only or experiments:
        experiments[name]().savefig(figures / f"paper-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
