"""All the studies at once: what each module adds, any measure of any row, and what it costs."""

from collections.abc import Sequence
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image

from dronedet_core.analysis.ablations import LOWER_IS_BETTER, Ablations, Effect
from dronedet_core.analysis.published import PUBLISHED
from dronedet_core.analysis.study_results import StudyResults, markdown
from dronedet_core.plots.ablations import OURS, PAPERS
from dronedet_core.plots.bar import INK
from dronedet_core.plots.charts import chart
from dronedet_core.plots.tables import FAINT
from dronedet_core.training.studies import UNAIDED

MEASURES = {
    "AP_common": "AP of the common classes",
    "AP": "AP of all classes",
    "AP50": "AP50",
    "proposal_AP": "AP before the decoder",
    "recall_under_16": "Recall under 16 px",
    "recall_16_to_32": "Recall from 16 to 32 px",
    "recall_over_32": "Recall over 32 px",
    "recall_touching": "Recall of touching objects",
    "token_at_2": "Objects with a token in the best 2%",
    "class_confusion": "Finds with the wrong class",
}
_FAMILY_COLOURS = (OURS, "#CC79A7")


class Addition(NamedTuple):
    """Two rows of a study, and the measure that the modules between them are meant to move."""

    name: str
    study: str
    before: str
    after: str
    aim: str = "recall_under_16"

    def effect(self, results: Ablations, score: str = "AP_common") -> Effect:
        return results.effect(self.study, self.before, self.after, score)

    @property
    def published(self) -> float | None:
        rows = PUBLISHED[self.study].rows
        return rows[self.after] - rows[self.before] if self.after in rows else None


ADDITIONS = (
    Addition("ESDNet", "drone-table6", "a", "b"),
    Addition("EDF-FAM", "drone-table6", "b", "c"),
    Addition("P2", "drone-table6", "c", "d"),
    Addition("P2 on the baseline", "drone-table6", "a", "baseline-p2"),
    Addition("All of Drone-DETR", "drone-table6", "a", "d"),
    Addition("FCAF", "gm-table4", "baseline", "fcaf"),
    Addition("CAS", "gm-table4", "fcaf", "fcaf-cas", "token_at_2"),
    Addition("BBS", "gm-table4", "fcaf-cas", "fcaf-cas-bbs", "token_at_2"),
    Addition("GRE", "gm-table4", "fcaf-cas-bbs", "fcaf-cas-bbs-gre", "recall_touching"),
    Addition("Memory", "gm-table4", "fcaf-cas-bbs-gre", "all", "class_confusion"),
    Addition("All of GM-DETR", "gm-table4", "baseline", "all"),
)


def verdict_table(results: Ablations) -> str:
    lines = [["Added", "From → to", "Our AP_common", "Its own aim", "Change in that"]]
    for each in ADDITIONS:
        overall, aimed = (_worded(each.effect(results, score)) for score in ("AP_common", each.aim))
        rows = f"`{each.before}` → `{each.after}`"
        lines.append([each.name, rows, overall, MEASURES[each.aim], aimed])
    return markdown(lines)


def aid_table(results: Ablations) -> str:
    """The same two rows, trained with and without the aid that overlaps their module."""
    lines = [["From → to", "Aid", "With it", "Without it"]]
    for unaided, (aided, (before, after), aid) in UNAIDED.items():
        effects = (results.effect(study, before, after) for study in (aided, unaided))
        cells = (f"{each.before:.1f} → {each.after:.1f}, {_worded(each)}" for each in effects)
        lines.append([f"`{before}` → `{after}`", f"`{aid}`", *cells])
    return markdown(lines)


def draw_additions(results: Ablations) -> Image.Image:
    """Each change over the band within which it gets no verdict, and the paper's beside it."""
    with chart(620, 70 + 22 * len(ADDITIONS)) as drawn:
        drawn.figure.set_layout_engine("constrained")
        ours, theirs = drawn.figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
        ours.use_sticky_edges = False
        for place, each in enumerate(ADDITIONS):
            effect = each.effect(results)
            ours.barh(place, 2 * effect.spread, 0.7, -effect.spread, color=FAINT, alpha=0.35)
            fill = "full" if abs(effect.change) > effect.spread else "none"
            ours.plot(effect.change, place, "o", color=OURS, fillstyle=fill)
            if each.published is None:
                theirs.text(0, place, "  not in the paper", color=FAINT, va="center")
            else:
                bar = theirs.barh(place, each.published, 0.5, color=PAPERS)
                theirs.bar_label(bar, fmt="%+.1f", padding=3)
        ours.set_yticks(range(len(ADDITIONS)), [each.name for each in ADDITIONS])
        ours.set(ylim=(len(ADDITIONS) - 0.5, -0.5), xlabel="Ours: change in AP_common")
        theirs.set_xlabel("The papers: AP50 or AP")
        ours.axvline(0, color=INK, linewidth=0.6)
        theirs.set_xlim(0, 1.3 * theirs.get_xlim()[1])
        main = results[ADDITIONS[0].study]
        title = f"What each module adds on {main.data}; grey is the spread of seeds"
        return drawn.finish(title, main.simulated)


def draw_measure(results: StudyResults, measure: str) -> Image.Image:
    with chart(620, 290) as drawn:
        drawn.figure.set_layout_engine("constrained")
        axes = drawn.figure.subplots()
        measured = {row: points for row in results.rows if (points := results.points(row, measure))}
        for place, points in enumerate(measured.values()):
            axes.plot(points, [place] * len(points), "o-", color=OURS, markersize=4, linewidth=1)
            axes.plot(fmean(points), place, "|", color=INK, markersize=13)
        names = [f"{row}   {fmean(points):.1f}" for row, points in measured.items()]
        axes.set_yticks(range(len(names)), names)
        way = "lower" if measure in LOWER_IS_BETTER else "higher"
        axes.set_xlabel(f"{MEASURES[measure]}, out of 100; {way} is better")
        axes.set_ylim(len(results.rows) - 0.5, -0.5)
        axes.grid(axis="y")
        if not measured:
            axes.set_axis_off()
            drawn.figure.text(0.5, 0.5, "This study's models have no such measure.", ha="center")
        return drawn.finish(f"{results.caption}; a dot for each")


def draw_costs(studies: Sequence[StudyResults]) -> Image.Image:
    """Accuracy against time. The line follows the best row that each budget of time allows."""
    with chart(620, 330) as drawn:
        drawn.figure.set_layout_engine("constrained")
        axes, means = drawn.figure.subplots(), []
        for results, colour in zip(studies, cycle(_FAMILY_COLOURS)):
            for (row, runs), marker in zip(results.rows.items(), cycle("os^Dv<>PX")):
                time = fmean(run.milliseconds for run in runs)
                points = results.points(row, results.measure)
                axes.vlines(time, min(points), max(points), colour, linewidth=0.8)
                name = f"{results.name.partition('-')[0]}: {row}"
                axes.plot(time, fmean(points), marker, color=colour, label=name)
                means.append((time, fmean(points)))
        times, scores = np.transpose(sorted(means))
        axes.step(times, np.maximum.accumulate(scores), ":", where="post", color=FAINT, zorder=1)
        axes.set(xlabel="CPU milliseconds a frame", ylabel=f"{results.measure} (lines span seeds)")
        axes.set_xlim(left=0)
        axes.grid()
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
        return drawn.finish(f"Accuracy against time on {results.data}", results.simulated)


def _worded(effect: Effect) -> str:
    verdict = f"**{effect.verdict}**" if abs(effect.change) > effect.spread else effect.verdict
    return f"{effect.change:+z.1f} (spread {effect.spread:.1f}): {verdict}"


def draw_invented_studies(true_gain: float, seeds: int, count: int = 12) -> Image.Image:
    """The same module, studied again and again, where chance has a deviation of one point."""
    scores = np.random.default_rng(1).normal([[0.0], [true_gain]], 1, (count, 2, seeds))
    with chart(600, 250) as drawn:
        drawn.figure.set_layout_engine("constrained")
        axes, verdicts = drawn.figure.subplots(), []
        for place, (without, with_it) in enumerate(scores):
            verdicts.append(Effect.between("AP", without, with_it).verdict)
            axes.plot([place - 0.12] * seeds, without, "s-", color=FAINT, markersize=4)
            axes.plot([place + 0.12] * seeds, with_it, "o-", color=OURS, markersize=4)
        axes.set_xticks(range(count), [each if " " not in each else "–" for each in verdicts])
        axes.set(xlabel="Each study's verdict; – is no measurable effect", ylabel="Points")
        axes.legend(
            ["Without the module", "With it"], loc="lower left", bbox_to_anchor=(0, 1), ncols=2
        )
        return drawn.finish(f"Invented studies of a module that is truly worth {true_gain:g}")
