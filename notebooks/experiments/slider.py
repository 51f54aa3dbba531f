"""A slider and an animation of stored pictures, which need no kernel and so work in HTML too."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from IPython.display import HTML, display
from jinja2 import Template
from matplotlib.figure import Figure
from PIL import Image

# A line drawing looks the same with this many colours, and its file is a third of the size.
_N_COLOURS = 64
_PAUSE = 1500  # milliseconds on the first and the last frame of an animation
_TEMPLATE = Template(
    """\
<div class="slider">
<label><input type="range" min="0" max="{{ values | length - 1 }}" value="{{ start }}"
 autocomplete="off" oninput="
  const slider = this.closest('.slider');
  const pictures = slider.querySelectorAll('img');
  pictures.forEach((picture, n) => picture.style.display = n == this.value ? 'block' : 'none');
  slider.querySelector('span').textContent = pictures[this.value].alt;">
<span>{{ label }} = {{ values[start] }}</span></label>
{% for value in values -%}
<img alt="{{ label }} = {{ value }}" src="data:image/png;base64,{{ pictures[loop.index0] }}"
 style="display: {{ 'block' if loop.index0 == start else 'none' }}">
{% endfor -%}
</div>""",
    autoescape=True,
)


def _picture(figure: Figure) -> Image.Image:
    """Close a figure, and return its pixels."""
    file = io.BytesIO()
    figure.savefig(file, format="png", pil_kwargs={"compress_level": 0})
    plt.close(figure)
    return Image.open(file).convert("RGB")


def _encode(picture: Image.Image, **options: Any) -> str:
    """Return a picture's file in base 64."""
    file = io.BytesIO()
    picture.save(file, **options)
    return base64.b64encode(file.getvalue()).decode()


def slider(draw: Callable[[float], Figure], label: str, values: Sequence[float]) -> HTML:
    """Draw a figure for each value, and return a slider that starts at the middle one."""
    small = [_picture(draw(value)).quantize(_N_COLOURS) for value in values]
    pictures = [_encode(picture, format="png") for picture in small]
    start = len(values) // 2
    return HTML(_TEMPLATE.render(label=label, values=values, pictures=pictures, start=start))


def animate(figures: Iterable[Figure], milliseconds: int = 200) -> None:
    """Show the figures in turn, over and over, as a GIF. One figure may be given many times."""
    pictures = [_picture(figure) for figure in figures]
    palette = pictures[0].quantize(_N_COLOURS, Image.Quantize.FASTOCTREE)
    first, *rest = (p.quantize(palette=palette, dither=Image.Dither.NONE) for p in pictures)
    durations = [_PAUSE, *[milliseconds] * (len(rest) - 1), _PAUSE]
    gif = _encode(
        first, format="gif", save_all=True, append_images=rest, duration=durations, loop=0
    )
    display({"image/gif": gif, "text/plain": "<Animation>"}, raw=True)
