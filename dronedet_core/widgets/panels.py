"""Controls above a picture. Each also leaves a still, for readers who have no kernel."""

import html
import io
from collections.abc import Callable
from typing import Any

import ipywidgets
from IPython.display import display
from PIL import Image

from dronedet_core.errors import InputError

WIDEST = 900  # pixels
JPEG_QUALITY = 82


class Panel:
    """Calls `draw` with each control's value, by its name: on every change, or on a click."""

    def __init__(
        self, draw: Callable[..., Image.Image], controls: dict[str, Any], button: str | None = None
    ) -> None:
        self.draw, self.controls = draw, controls
        self.picture, self.message = ipywidgets.Image(), ipywidgets.HTML()
        self.picture.layout = {"max_width": f"min(100%, {WIDEST}px)", "display": "none"}
        self.button = None
        for name, control in controls.items():
            control.description = control.description or name.replace("_", " ").capitalize()
            control.style.description_width = "initial"
            if not button:
                control.observe(self.refresh, "value")
        row = list(controls.values())
        if button:
            self.button = ipywidgets.Button(description=button, layout={"width": "auto"})
            self.button.on_click(self.refresh)
            row.append(self.button)
        bar = ipywidgets.Box(row, layout={"flex_flow": "row wrap"})
        self.box = ipywidgets.VBox([bar, self.message, self.picture])

    def refresh(self, _event: object = None) -> None:
        """Widgets swallow exceptions, and a stale picture would pass for the answer."""
        self.message.value = "Working…" if self.button else ""
        try:
            self.render()
            self.message.value = ""
        except Exception as error:
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.message.value = f"<b>{html.escape(f'{kind}{error}')}</b>"
            self.picture.layout.display = "none"

    def render(self) -> None:
        picture = self.draw(**{name: control.value for name, control in self.controls.items()})
        self.picture.format, self.picture.value = _encoded(picture)
        self.picture.layout.display = None

    def show(self) -> None:
        """One output in two forms. Jupyter takes the widget, and GitHub the still or the words."""
        data = self.box._repr_mimebundle_()
        names = ", ".join(control.description for control in self.controls.values())
        data["text/plain"] = f"[Controls, once you run this notebook: {names}]"
        if self.button:
            data["text/plain"] = (
                f"[A button, once you run this notebook: {self.button.description}]"
            )
        else:
            data[f"image/{self.picture.format}"] = bytes(self.picture.value)
        display(data, raw=True)


def explore(draw: Callable[..., Image.Image], **controls: Any) -> None:
    """Show `draw`'s picture, and redraw it whenever one of the `controls` moves."""
    panel = Panel(draw, controls)
    for control in controls.values():
        if control.has_trait("continuous_update"):
            control.continuous_update = False  # or redraws queue up behind a drag
    panel.render()
    panel.show()


def behind_button(label: str, work: Callable[..., Image.Image], **controls: Any) -> None:
    """For long work, which must not start merely because its cell ran."""
    Panel(work, controls, label).show()


def show(picture: Image.Image) -> None:
    """A still, small enough to be stored in a notebook."""
    kind, data = _encoded(picture)
    display({f"image/{kind}": data, "text/plain": "[A picture]"}, raw=True)


def _encoded(picture: Image.Image) -> tuple[str, bytes]:
    """Charts are smallest as PNG, and noisy frames as JPEG."""
    picture, forms = picture.convert("RGB"), []
    for kind, options in (("png", {}), ("jpeg", {"quality": JPEG_QUALITY, "subsampling": 0})):
        picture.save(file := io.BytesIO(), kind, **options)
        forms.append((kind, file.getvalue()))
    return min(forms, key=lambda form: len(form[1]))
