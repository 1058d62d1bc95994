"""One self-contained HTML page, for a fit, several fits or a comparison."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment
from matplotlib.figure import Figure
from PIL import Image

from bayesactor import plot
from bayesactor.comparison import Comparison
from bayesactor.errors import InputError
from bayesactor.files import replacing
from bayesactor.fit_result import Fit
from bayesactor.recovery import Recovery
from bayesactor.report import sections

_DPI = 130
_FORMATS = (".pdf", ".svg", ".png")


def write_report(result: Fit | Comparison | Recovery | Mapping[str, Fit], path: str | Path) -> None:
    """Write the page of a fit, a comparison, a recovery, or of several named fits side by side."""
    if isinstance(result, Fit):
        title, parts = f"Fit of {result.study.cost.label}", sections.of_fit(result)
    elif isinstance(result, Comparison):
        title, parts = "Comparison of costs", sections.of_comparison(result)
    elif isinstance(result, Recovery):
        title, parts = "Recovery", sections.of_recovery(result)
    else:
        title, parts = "Fits side by side", sections.of_fits(result)
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(
        (files("bayesactor.report") / "page.html").read_text("utf-8")
    )
    page = template.render(title=title, sections=parts, image=_image)
    with replacing(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8")


def save_figure(result: Fit | Mapping[str, Fit], name: str, by: str | None, path: Path) -> None:
    of_one = [
        known
        for known in plot.__all__
        if known not in ("tasks", "comparison", "recovery", "solvability")
    ]
    known = of_one if isinstance(result, Fit) else ["tasks", "comparison"]
    if name not in known:
        raise InputError(
            f'There is no figure "{name}" of these fits. There are: {", ".join(known)}.'
        )
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"A figure's file must end in {' or '.join(_FORMATS)}, not {path.name}.")
    source: Any = result
    if name == "comparison":
        from bayesactor.comparing import compare

        source = compare(list(source.values()))
    with replacing(path) as draft:
        getattr(plot, name)(source, by=by).savefig(draft, format=path.suffix[1:].lower(), dpi=200)


def _image(figure: Figure) -> str:
    """With a palette of 64 colours, a third of the size."""
    raw, packed = BytesIO(), BytesIO()
    figure.savefig(raw, format="rgba", dpi=_DPI)
    width = int(figure.get_figwidth() * _DPI + 1e-8)
    pixels = Image.frombuffer("RGBA", (width, raw.tell() // (4 * width)), raw.getvalue()).convert(
        "RGB"
    )
    pixels.quantize(64, Image.Quantize.FASTOCTREE).save(packed, "png")
    return "data:image/png;base64," + base64.b64encode(packed.getvalue()).decode()
