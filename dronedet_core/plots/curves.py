"""How a training run went."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Row = dict[str, float]

_SCORES = {"AP50": "AP50", "AP": "AP", "proposal_AP": "AP before the decoder"}
_NOT_LOSSES = {"step", "seconds", "rate", *_SCORES}
_OKABE_ITO = [
    "#000000",
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#999999",
]


def plot_curves(rows: Sequence[Row], title: str) -> Figure:
    """The losses, the learning rate, and validation scores if there are any."""
    scored = [row for row in rows if "AP" in row]
    figure = Figure(figsize=(13 if scored else 9, 4.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    losses, rate, *scores = figure.subplots(1, 3 if scored else 2)

    names = [name for name in rows[0] if name not in _NOT_LOSSES]
    _draw(losses, rows, {name: name.replace("_", " ") for name in names}, "Training loss")
    losses.set_yscale("log")
    _draw(rate, rows, {"rate": "rate"}, "Learning rate")
    rate.set_ylim(bottom=0)
    if scored:
        _draw(scores[0], scored, _SCORES, "Validation")
        scores[0].set(xlim=losses.get_xlim(), ylim=(0, 1.02))
    return figure


def _draw(axes: Axes, rows: Sequence[Row], series: dict[str, str], title: str) -> None:
    axes.set_prop_cycle(color=_OKABE_ITO * 2, linestyle=["-"] * 8 + ["--"] * 8)
    steps, marker = [row["step"] for row in rows], "o" if len(rows) < 12 else None
    for name, label in series.items():
        axes.plot(steps, [row[name] for row in rows], label=label, marker=marker, linewidth=1.2)
    axes.set(title=title, xlabel="Step")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if len(series) > 1:
        axes.legend(
            fontsize=8, ncols=3, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18)
        )
