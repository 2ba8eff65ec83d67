"""A remote model that plays all three roles, and a problem for it."""

import json

from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.geometry.converter import write_figure
from metareason_rl.geometry.tool_calls import format_call

TRIANGLE = {
    "points": {"A": [0, 0], "B": [6, 0], "C": [2, 4]},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CA")],
}
ALTITUDE = format_call(
    "draw_perpendicular_to_linear", {"point": "C", "linear": {"type": "segment", "points": ["A", "B"]}, "name": "D"}
)


def save_triangle(path):
    render(Figure.from_json(TRIANGLE)).save(path)
    return path


def role_of(request):
    schema = request.body.get("response_format", {}).get("json_schema", {}).get("schema", {"properties": {}})
    return {"points": "converter", "holds": "figure_judge"}.get(next(iter(schema["properties"]), None), "reasoner")


def playing(figure=None, topology=True, constraints=False, answer="12"):
    """Draws the altitude if it is offered tools, and then answers."""

    def handler(request):
        if role_of(request) == "converter":
            return figure or write_figure(Figure.from_json(TRIANGLE))
        if role_of(request) == "figure_judge":
            return json.dumps({"holds": topology if '"check": "topology"' in request.text else constraints})
        messages = request.body["messages"]
        if "draw_segment" in messages[0]["content"] and len(messages) == 2:
            return f"Drop the altitude.\n{ALTITUDE}"
        return f"So <answer>\\boxed{{{answer}}}</answer>"

    return handler
