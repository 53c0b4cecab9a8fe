"""Draws accuracy against cost as an SVG."""

import math

from .scores import Score

WIDTH, HEIGHT = 720, 420
LEFT, RIGHT, TOP, BOTTOM = 64, 700, 20, 364
GREY = "#777"

# Each has its own colour and shape, so that points that coincide can be told apart.
MARKERS = [
    '<rect x="-6" y="-6" width="12" height="12" fill="#e69f00"/>',
    '<rect x="-6" y="-6" width="12" height="12" fill="#0072b2" transform="rotate(45)"/>',
    '<circle r="10" fill="none" stroke="#000" stroke-width="2"/>',
    '<path d="M0 -8L7 5H-7Z" fill="#009e73"/>',
    '<path d="M0 8L7 -5H-7Z" fill="#cc79a7"/>',
]
SWEEP_MARKER = f'<circle r="3.5" fill="{GREY}"/>'


def draw(points: dict[str, Score], sweep: dict[str, Score]) -> str:
    scores = [*points.values(), *sweep.values()]
    costs = _ticks([score.cost for score in scores])
    percents = _ticks([100 * score.accuracy for score in scores])

    def x(cost: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (cost - costs[0]) / (costs[-1] - costs[0]), 1)

    def y(percent: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (percent - percents[0]) / (percents[-1] - percents[0]), 1)

    def position(score: Score) -> str:
        return f"{x(score.cost)},{y(100 * score.accuracy)}"

    shapes = ["<title>Accuracy against cost</title>", '<rect width="100%" height="100%" fill="#fff"/>']
    for cost in costs:
        shapes.append(f'<path d="M{x(cost)} {TOP}V{BOTTOM}" stroke="#eee"/>')
        shapes.append(_text(x(cost), BOTTOM + 18, f"${cost:g}", "middle"))
    for percent in percents:
        shapes.append(f'<path d="M{LEFT} {y(percent)}H{RIGHT}" stroke="#eee"/>')
        shapes.append(_text(LEFT - 8, y(percent) + 4, f"{percent:g}%", "end"))
    shapes.append(_text((LEFT + RIGHT) / 2, HEIGHT - 14, "Cost of 1,000 messages, at assumed prices", "middle"))
    shapes.append(f'<g transform="rotate(-90)">{_text(-(TOP + BOTTOM) / 2, 18, "Accuracy", "middle")}</g>')

    shapes.append(f'<polyline points="{" ".join(map(position, sweep.values()))}" fill="none" stroke="{GREY}"/>')
    shapes += [_place(SWEEP_MARKER, position(score)) for score in sweep.values()]
    shapes += [_place(marker, position(score)) for marker, score in zip(MARKERS, points.values(), strict=True)]

    legend = [*zip(MARKERS, points, strict=True), (SWEEP_MARKER, "priority-threshold, at each θ")]
    for line, (marker, name) in enumerate(legend):
        height = BOTTOM - 24 * (len(legend) - line)
        shapes += [_place(marker, f"{RIGHT - 240},{height}"), _text(RIGHT - 222, height + 4, name, "start")]

    size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _ticks(values: list[float]) -> list[float]:
    """Round numbers that reach a little beyond the values."""
    low, high = min(values), max(values)
    rough = (high - low or 1) / 8
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * index for index in range(math.floor(low / step - 0.1), math.ceil(high / step + 0.1) + 1)]


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{words}</text>'


def _place(marker: str, position: str) -> str:
    return f'<g transform="translate({position})">{marker}</g>'
