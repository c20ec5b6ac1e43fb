import pytest

from coincide.fusion.analysis.readouts import training_data
from coincide.fusion.analysis.readouts.views import learn_views


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    """Each view costs a fit of its own. These rigs need only the finest, and one of spectra."""

    def few(background, columns):
        return [view for view in learn_views(background, columns) if view.span == 1 or view.kind == "slow"][:3]

    monkeypatch.setattr(training_data, "learn_views", few)
