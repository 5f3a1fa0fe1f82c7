"""Where a sweep's plot puts its points and their labels."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from models.schemas.sweeps import VariantView
from web.sweep_plots import LABEL_HEIGHT, LABEL_WIDTH, scatter_of


def plotted(*figures):
    variants = [VariantView.model_construct(cost_per_item=x, value=value, interval=None) for x, value in figures]
    return scatter_of(variants, "cost_per_item")


def test_variants_that_lie_together_share_a_label_that_names_their_rows():
    plot = plotted((1, 0.9), (None, 0.8), (0.99, 0.89), (0.2, 0.9), *[(0.5, 0.1)] * 4)

    assert [label.text for label in plot.labels] == ["1, 3", "5, 6…", "4"]
    assert [(point.number, point.y) for point in plot.points if point.number in (1, 8)] == [(1, 0), (8, 1)]
    assert plotted((None, 0.5), (1, None)) is None


@settings(max_examples=100)
@given(st.lists(st.tuples(st.floats(0, 100), st.floats(-5, 5)), min_size=1, max_size=20))
def test_every_point_is_on_the_plot_and_no_label_covers_another(figures):
    plot = plotted(*figures)

    assert all(0 <= point.x <= 1 and 0 <= point.y <= 1 for point in plot.points)
    for one, other in combinations(plot.labels, 2):
        assert abs(one.x - other.x) >= LABEL_WIDTH or abs(one.y - other.y) >= LABEL_HEIGHT
