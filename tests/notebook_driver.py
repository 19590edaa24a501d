"""Runs inside a notebook's kernel: notes each panel that is shown, then works all its controls."""

from dronedet_core.widgets.panels import Panel

panels = []


def watch():
    show = Panel.show
    Panel.show = lambda panel: panels.append(panel) or show(panel)


def settings(control):
    if hasattr(control, "_options_values"):
        values = control._options_values
        if isinstance(control.value, tuple) and control.value not in values:  # several at once
            return [(), tuple(values)]
        return [values[0], values[len(values) // 2], values[-1]]
    if hasattr(control, "base"):
        return [control.base**control.min, control.base**control.max]
    return [control.min, control.max] if hasattr(control, "min") else [False, True]


def work_every_control():
    assert panels, "the notebook has no widget"
    for panel in panels:
        if panel.button:
            for control in panel.controls.values():
                control.value = settings(control)[0]
            panel.button.click()
            assert not panel.message.value, panel.message.value
            assert len(panel.picture.value)
            continue
        for name, control in panel.controls.items():
            first, pictures = control.value, {bytes(panel.picture.value)}
            for value in [*settings(control), first]:
                control.value = value
                assert not panel.message.value, f"{name} = {value}: {panel.message.value}"
                pictures.add(bytes(panel.picture.value))
            assert len(pictures) > 1, f"{name} changes nothing"
