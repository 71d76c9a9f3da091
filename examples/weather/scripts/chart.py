"""Monthly rainfall as an SVG bar chart, one pixel to the millimetre."""

import json
from calendar import month_abbr
from pathlib import Path

BASE = 230
parts = [
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 270" font-family="sans-serif" font-size="13">',
    '<path d="M0 0h640v270H0z" fill="white"/>',
    '<text x="20" y="28" font-size="16">Mean monthly rainfall in Seattle, 2012 to 2015 (mm)</text>',
]
for month, figures in json.loads(Path("monthly.json").read_text()).items():
    left, rain = 50 * int(month) - 25, figures["rain_mm"]
    parts += [
        f'<rect x="{left}" y="{BASE - rain:.1f}" width="40" height="{rain}" fill="#3b7dbd"/>',
        f'<text x="{left + 20}" y="{BASE - rain - 6:.1f}" text-anchor="middle">{rain:.0f}</text>',
        f'<text x="{left + 20}" y="{BASE + 20}" text-anchor="middle">{month_abbr[int(month)]}</text>',
    ]
Path("chart.svg").write_text("\n".join([*parts, "</svg>\n"]))
