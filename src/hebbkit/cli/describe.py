"""``hebbkit inspect`` and ``hebbkit models``: what a file holds, and what there is to fit."""

import re
from typing import Annotated, Any

import typer

from hebbkit._catalog import ALL_MODELS, model_class
from hebbkit.cli import _options as options
from hebbkit.cli._console import on_rows_in, print_fields, print_json, print_table, printable, short

_LONGEST_VALUE, _MOST_NAMES = 70, 30


def inspect(model_file: options.ModelFile, *, json: options.Json = False) -> None:
    """Show a saved model's columns, parameters and fitted state."""
    from hebbkit.cli._saved import Saved
    from hebbkit.tables import Reading

    view = Saved(model_file).view
    reading = view.table.reading_ if view.table else Reading()
    facts = {
        "model": view.name,
        "name": ALL_MODELS[view.name].short_name,
        "inputs": view.inputs,
        "targets": view.targets,
        "gap markers": reading.missing,
        "units": [f"{name} in {unit}" for name, unit in reading.units.items()],
        "picture shape": list(view.picture_shape or ()),
        "classes": list(view.classes),
    }
    notes: list[str] = list(view.notes)
    if view.stores_rows:
        notes.append(on_rows_in(model_file))
    parameters = view.model.get_params()
    state: dict[str, dict[str, Any]] = {}
    for name, value in view.fitted_attributes().items():
        if isinstance(value, list):
            state |= {f"{name}[{place}]": _describe(part) for place, part in enumerate(value)}
        else:
            state[name] = _describe(value)
    if json:
        print_json(facts | {"notes": notes, "parameters": parameters, "state": state})
        return
    print_fields({name: _first(value) for name, value in facts.items() if value})
    print(*map(printable, notes), "", sep="\n")
    print_table(("parameter", "value"), ((key, _cut(value)) for key, value in parameters.items()))
    print()
    print_table(("state", "holds"), ((name, _word(entry)) for name, entry in state.items()))


def _describe(value: object) -> dict[str, Any]:
    import numpy as np

    if not isinstance(value, np.ndarray):
        return {"value": value}
    entry = {"dtype": value.dtype.name, "shape": value.shape}
    if value.dtype.names:
        return entry | {"dtype": "records", "columns": value.dtype.names}
    if value.dtype.kind in "iuf" and (known := value[value == value]).size:
        entry |= {"min": known.min().item(), "max": known.max().item()}
    return entry


def _word(entry: dict[str, Any]) -> str:
    if "value" in entry:
        return _cut(entry["value"])
    text = " x ".join(map(str, entry["shape"]))
    text += f" of {', '.join(entry['columns'])}" if "columns" in entry else f", {entry['dtype']}"
    return text + (f", {short(entry['min'])} to {short(entry['max'])}" if "min" in entry else "")


def _first(value: Any) -> object:
    is_long = isinstance(value, list) and len(value) > _MOST_NAMES
    return [*value[:_MOST_NAMES], f"... ({len(value):,} in all)"] if is_long else value


def _cut(value: object) -> str:
    text = " ".join((short(value) if isinstance(value, float) else str(value)).split())
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="Show this model's parameters.")
    ] = None,
    *,
    json: options.Json = False,
) -> None:
    """List the models, or one model's parameters."""
    from hebbkit.cli._choice import classes_called

    entries = [_entry(key) for key in (classes_called(name) if name else ALL_MODELS)]
    if json:
        print_json(entries)
    elif not name:
        header = ("name", "class", "family", "task", "summary")
        print_table(header, ([entry[key] for key in header] for entry in entries))
    else:
        for entry in entries:
            print(f"{entry['class']}: {entry['summary']}\n")
            rows = ((key, *about.values()) for key, about in entry["parameters"].items())
            print_table(("parameter", "default", "takes"), rows)
            print()


def _entry(key: str) -> dict[str, Any]:
    from sklearn.utils import get_tags

    from hebbkit._view import allowed_values
    from hebbkit.cli._choice import UNSUPERVISED, task_of

    model = model_class(key)()
    recalls = "recall of pairs" if get_tags(model).target_tags.required else "recall"
    return {
        "name": ALL_MODELS[key].short_name,
        "class": key,
        "family": ALL_MODELS[key].family.replace("_", " "),
        "task": task_of(model) or (recalls if model._traits.answer == "recall" else UNSUPERVISED),
        "summary": _summary(model.__doc__),
        "parameters": {
            name: {"default": getattr(model, name), "takes": allowed.words}
            for name, allowed in allowed_values(model).items()
        },
    }


def _summary(docstring: str | None) -> str:
    """Return a docstring's first sentence without its formulas, citations and markup."""
    text = re.sub(r":? :math:`.*?`| \([^()]*\d{4}\)", "", " ".join((docstring or "").split()))
    return re.split(r"\.(?: |$)", text.replace("`", ""))[0] + "."
