"""What a Drawing says."""

import json
import re
from xml.etree import ElementTree


def boxes(drawing, kind="node"):
    """The text of each box, as it is rendered."""
    groups = ElementTree.fromstring(drawing._repr_svg_()).iterfind(f".//{{*}}g[@class='{kind}']")
    return [" ".join(" ".join(t.text or "" for t in g.iterfind("{*}text")).split()) for g in groups]


def titles(drawing):
    """Each box's name and formula."""
    return [
        re.split(r" (?:parameter|input|constant|value|\(\d+,)", box)[0] for box in boxes(drawing)
    ]


def size(drawing):
    return [int(n) for n in re.findall(r"(\d+)pt", drawing._repr_svg_())[:2]]


def content(drawing):
    return json.loads(re.search(r'type="application/json">(.*)</script>', drawing._page(""))[1])


def frames(drawing):
    return content(drawing)["views"][0]["frames"]


def story(drawing):
    return [line["text"] for frame in frames(drawing) for line in frame["lines"]]
