"""Table 1 and Figure 2 of Melacci et al. (2008): the similarity network on Iris, Balance Scale and Wine."""

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from scipy.special import expit

from coincide import SimilarityNetwork

KCS = (0.9, 0.8, 0.7)
EPSILONS = (0.3, 0.2, 0.1)
PURITY_DRAWS = 10
WITHOUT_ADDITIONS = {"self_pairs": False, "weight_decay": 0.0, "sharpness": 1.0}

# A row for each Kc and ε, and a column for each data set and width.
PUBLISHED = np.array(
    [
        [90.9, 90.7, 90.4, 89.1, 81.1, 81.9, 80.4, 79.8, 78.6, 79.6, 79.5, 80.1],
        [90.3, 90.1, 89.6, 88.2, 80.4, 81.1, 79.3, 78.2, 75.9, 76.9, 76.5, 76.9],
        [89.7, 89.1, 88.5, 86.9, 79.3, 79.9, 77.4, 75.7, 71.7, 72.4, 71.6, 71.6],
        [92.3, 93.1, 92.3, 92.4, 85.4, 84.7, 84.9, 85.0, 90.4, 89.7, 90.4, 90.2],
        [92.1, 92.7, 91.9, 91.9, 84.6, 84.0, 84.3, 84.4, 88.8, 87.9, 88.5, 88.4],
        [91.6, 92.1, 91.2, 91.3, 83.3, 82.9, 83.4, 83.5, 86.0, 84.9, 85.2, 84.8],
        [93.4, 93.4, 93.4, 92.9, 87.1, 86.8, 86.7, 87.9, 94.9, 95.1, 95.0, 95.1],
        [93.1, 93.2, 93.1, 92.5, 85.9, 85.9, 85.9, 87.4, 94.1, 94.2, 94.1, 94.1],
        [92.7, 92.8, 92.8, 91.9, 84.1, 84.3, 84.5, 86.5, 92.6, 92.5, 92.4, 92.5],
    ]
)


class DataSet(NamedTuple):
    name: str
    widths: tuple[int, ...]
    samples: np.ndarray
    classes: np.ndarray


def load(folder):
    for name, file, class_column, widths in (
        ("Iris", "iris.data", -1, (4, 6, 10, 16)),
        ("Balance", "balance-scale.data", 0, (10, 12, 16, 30)),
        ("Wine", "wine.csv", -1, (18, 22, 28, 36)),
    ):
        rows = [line.split(",") for line in (folder / file).read_text().split()]
        table = np.array([row for row in rows if not row[1].isalpha()])  # a header's second field is a word
        yield DataSet(name, widths, np.delete(table, class_column, axis=1).astype(float), table[:, class_column])


def fitted(data, kc, rng, **params):
    """A network that has learned one draw of the constraints, and the pairs that it was given."""
    known, alike = SimilarityNetwork.sample_constraints(data.classes, kc, rng)
    return SimilarityNetwork(random_state=rng, **params).fit(data.samples[known], alike), known


def accuracies(data, kc, rng, **params):
    """The percentage of all other pairs within each ε of their label: as the network gives them, and unsharpened."""
    network, known = fitted(data, kc, rng, **params)
    unknown = np.triu(np.ones((len(data.classes),) * 2, bool), 1)
    unknown[*known.T] = False
    pairs = np.argwhere(unknown)
    logits = network.decision_function(data.samples[pairs])
    alike = np.equal(*data.classes[pairs].T)
    errors = np.abs(expit(np.outer([network.sharpness, 1], logits)) - alike)
    return 100 * (errors[:, None] <= np.array(EPSILONS)[:, None]).mean(axis=2)


def tables(data_sets, draws, rng, **params):
    """Two tables that are laid out like the published one: see `accuracies`."""
    columns = [
        np.hstack([np.mean([accuracies(data, kc, rng, hidden=width, **params) for _ in range(draws)], 0) for kc in KCS])
        for data in data_sets
        for width in data.widths
    ]
    return np.stack(columns, axis=2)


def purity(distances, classes):
    """For each K up to a third of the data, the percentage of the K nearest neighbours that share a sample's class."""
    count = len(classes)
    nearest = np.argsort(np.where(np.eye(count), np.inf, distances), axis=1)[:, : count // 3]
    return 100 * (classes[nearest] == classes[:, None]).mean(axis=0).cumsum() / np.arange(1, count // 3 + 1)


def purity_curves(data, draws, rng):
    samples = data.samples
    count = len(data.samples)
    everyone = samples[np.indices((count, count)).reshape(2, -1).T]
    curves = {
        name: purity(cdist(samples, samples, name.lower()), data.classes) for name in ("Euclidean", "Mahalanobis")
    }
    for kc in KCS:
        networks = (fitted(data, kc, rng, hidden=data.widths[2])[0] for _ in range(draws))
        distances = (-network.decision_function(everyone).reshape(count, count) for network in networks)
        curves[f"Kc = {kc}"] = np.mean([purity(each, data.classes) for each in distances], axis=0)
    return curves


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def print_table_1(data_sets, draws, rng):
    default, unsharpened = tables(data_sets, draws, rng)
    print_row("Kc", "ε", *(f"{data.name} {width}" for data in data_sets for width in data.widths))
    print_row(*["---"] * 14)
    for row, (ours, theirs) in enumerate(zip(default, PUBLISHED, strict=True)):
        cells = (f"{our:.1f} ({our - their:+.1f})" for our, their in zip(ours, theirs, strict=True))
        print_row(KCS[row // 3], EPSILONS[row % 3], *cells)
    plain, _ = tables(data_sets, draws, rng, **WITHOUT_ADDITIONS)
    print()
    for name, table in (
        ("default", default),
        ("unsharpened", unsharpened),
        ("also without self pairs and decay", plain),
    ):
        margin = table - PUBLISHED
        print(
            f"{name}: mean {margin.mean():+.1f}, worst {margin.min():+.1f}, {(margin >= 0).sum()} of 108 cells reached"
        )


def draw_purity(data_sets, draws, rng, path):
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for data, axes in zip(data_sets, figure.subplots(1, 3), strict=True):
        curves = purity_curves(data, draws, rng)
        print(
            f"{data.name}, purity at the largest K:", *(f"{name}: {curve[-1]:.1f};" for name, curve in curves.items())
        )
        for name, curve in curves.items():
            axes.plot(np.arange(1, len(curve) + 1), curve, "-" if name.startswith("Kc") else "--", label=name)
        axes.set(title=data.name, xlabel="neighbours")
    figure.axes[0].set_ylabel("cumulative purity, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


@click.command(help=__doc__ + " FOLDER holds iris.data, balance-scale.data and wine.csv.")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--figures", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option("--draws", default=20, show_default=True, help="Draws of the constraints for each cell.")
@click.option("--seed", default=0)
def main(folder, figures, draws, seed):
    data_sets = list(load(folder))
    rng = np.random.default_rng(seed)
    print_table_1(data_sets, draws, rng)
    draw_purity(data_sets, min(draws, PURITY_DRAWS), rng, figures / "neighbour-purity.png")


if __name__ == "__main__":
    main()
