"""Writes docs/reference.md from the declarations."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dbclust.algorithms.distances.table import ALL_METRICS
from dbclust.functions.declarations import NEXT_NUMBER, PREVIOUS, Function, Method, Option, Report
from dbclust.functions.registry import FAMILIES, declared_in
from dbclust.runtime.messages import show

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
NUMBERING = (PREVIOUS, NEXT_NUMBER)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def option_table(options: Iterable[Option]) -> str:
    def default(option: Option) -> str:
        return (
            "required" if option.required else "" if option.default is None else f"`{show(option.default)}`"
        )

    rows = ([f"`{o.name}`", default(o), o.kind.allowed(), o.help] for o in options)
    return table(["option", "default", "takes", "meaning"], rows)


def section(function: Function, shared: Sequence[Option]) -> list[str]:
    own = [
        option
        for option in function.all_options
        if (option not in function.shared_options or option.goes_last) and option not in NUMBERING
    ]
    in_order = (option for option in own if not option.same_as)
    signature = ", ".join(o.name if o.required else f"{o.name} := {show(o.default)}" for o in in_order)
    parts = [f"## {function.name}", function.summary, f"```text\n{function.name}({signature})\n```"]
    if listed := [option for option in own if option not in shared]:
        parts.append(option_table(listed))
    taken = {option.name for option in function.all_options}
    if lacking := [f"`{option.name}`" for option in shared[1:] if option.name not in taken]:
        parts.append(f"It does not take {', '.join(lacking)}.")
    if "metric" in taken and function.metrics != ALL_METRICS:
        parts.append(f"Metrics: {', '.join(metric.name for metric in function.metrics)}.")

    is_method = isinstance(function, Method)
    outputs, rows = function.added if isinstance(function, Method) else function.outputs, []
    for output in outputs + function.on_request:
        type_ = f"ENUM({', '.join(map(show, output.choices))})" if output.choices else output.type
        rows.append([f"`{'cluster_' * (is_method and bool(rows))}{output.name}`", type_, output.help])
    if rows:
        parts.append(table(["added column" if is_method else "column", "type", "meaning"], rows))
    return parts


def reference() -> str:
    families = {heading: declared_in(folder) for folder, heading in FAMILIES.items()}
    shared = Report(name="", summary="", example={}).all_options
    parts = [
        "# Reference",
        "<!-- Written by scripts/reference.py from dbclust/functions/. -->",
        *(
            table([heading, ""], ([f"[`{f.name}`](#{f.name})", f.summary] for f in functions))
            for heading, functions in families.items()
        ),
        "## Shared options",
        "Every function takes these by name, unless its section says otherwise. NULL for an option means its default. "
        "[Inputs and results](inputs-and-results.md) and [Preparing a real table](preparing.md) explain them.",
        option_table(shared),
        "Every method that fits clusters can also [keep their numbers](nightly.md).",
        option_table(NUMBERING),
    ]
    for functions in families.values():
        for function in functions:
            parts += section(function, shared)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
