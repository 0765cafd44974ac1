"""A bar chart in SVG, for the README."""

from html import escape

WIDTH, ROW, LABELS, BARS = 640, 22, 170, 390


def bar_chart(title: str, groups: dict[str, dict[str, float]], unit: str) -> str:
    """All groups share one scale. The first bar of each stands out."""
    longest = max(value for bars in groups.values() for value in bars.values())
    shapes = [f'<text x="12" y="24" font-size="15" font-weight="bold">{escape(title)}</text>']
    y = 32
    for heading, bars in groups.items():
        y += ROW + 6
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for index, (name, value) in enumerate(bars.items()):
            y += ROW
            length, colour = round(BARS * value / longest), "#9aa4af" if index else "#1f6feb"
            shapes += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y - 13}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6}" y="{y}">{value:.2f} {unit}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 16}"'
            + ' font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
