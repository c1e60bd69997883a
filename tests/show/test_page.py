"""The step-through page, measured in headless Chromium."""

import itertools
from pathlib import Path

import pytest

import chaingrad as cg
from tests.show.graphs import NETWORKS, ODD_NAMES, hidden_layer, oddly_named

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}

# For each step: the smallest text of the boxes that give and receive, and what is cut off.
EACH_STEP = """() => {
    const $ = (id) => document.getElementById(id);
    const isInside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
    const found = [];
    while (!$("next").disabled) {
        $("next").click();
        const ids = [...document.querySelectorAll(".flow")].flatMap((flow) => flow.dataset.edge.split(" "));
        const boxes = [document.querySelector(".node.lit"), ...ids.map($)];
        const texts = boxes.flatMap((box) => [...box.querySelectorAll("text")]);
        found.push({
            title: $("title").textContent,
            pixels: Math.min(...texts.map((text) => text.getAttribute("font-size") * text.getScreenCTM().a)),
            in_view: boxes.every((box) => box.checkVisibility() && isInside(box.getBoundingClientRect(), $("picture").getBoundingClientRect())),
            is_cut: $("story").scrollHeight > $("story").clientHeight,
            marked: document.querySelectorAll("#overview .lit").length,
        });
    }
    return found;
}"""


def show(page, subject, place=""):
    (subject if isinstance(subject, cg.Drawing) else cg.draw(subject)).save("page.html")
    page.goto(Path("page.html").resolve().as_uri() + place)


def box(page, name):
    return page.locator(".node").filter(
        has=page.locator("text").first.and_(page.get_by_text(name, exact=True))
    )


def twice():
    x = cg.Value(3.0, name="x")
    b = cg.named(x * x, "b")
    return cg.named(b + 2 * x, "y")


def test_stepping_through_both_passes(page):
    show(page, cg.draw(twice(), only_named=True))
    story = []
    for _ in range(6):
        page.keyboard.press("ArrowRight")
        lit = page.locator(".node.lit text").first.text_content()
        story.append((page.inner_text("#phase"), lit, page.inner_text("#lines").splitlines()[-1]))
    assert story == [
        ("forward", "b", "so b = 9"),
        ("forward", "y", "so y = 15"),
        ("backward", "y", "∂y/∂y = 1"),
        ("backward", "y", "∂y/∂x += ∂y/∂y · 2 = 1 · 2 = 2"),
        ("backward", "b", "∂y/∂x += ∂y/∂b · (2 x) = 1 · 6 = 6"),
        ("backward", "x", "∂y/∂x = 2 + 6 = 8"),
    ]
    gradient = page.locator(".node").get_by_text("8", exact=True)
    assert page.is_disabled("#next") and gradient.is_visible()
    page.click("#previous")
    assert page.inner_text("#counter") == "6 / 7" and gradient.is_hidden()
    page.keyboard.press("Home")
    assert page.get_by_text("15", exact=True).is_hidden()


def test_gradients_flow_backward_and_each_term_is_tied_to_its_edge(page):
    show(page, cg.draw(twice(), only_named=True), "#step=7")
    x = box(page, "x").bounding_box()
    colour = "element => getComputedStyle(element).getPropertyValue('--tie')"
    ties = set()
    for line, number in zip(page.locator("#lines > [data-edge]").all(), "26", strict=True):
        flow = page.locator(f'.flow[data-edge="{line.get_attribute("data-edge")}"]')
        head, path = (flow.locator(part).bounding_box() for part in ("polygon", "path"))
        assert abs(head["x"] - (x["x"] + x["width"])) < 25 < path["x"] + path["width"] - head["x"]
        assert flow.text_content().endswith(number) and line.inner_text().endswith(number)
        ties.add(flow.evaluate(colour))
        line.hover()
        assert line.evaluate(colour) == flow.evaluate(colour) and "pointed" in flow.get_attribute(
            "class"
        )
    assert len(ties) == 2


@pytest.mark.parametrize("name", NETWORKS)
def test_every_step_is_legible_at_1280_by_720(page, name):
    show(page, NETWORKS[name](), "#step=1")
    steps = page.evaluate(EACH_STEP)
    assert len(steps) > 8
    assert [
        x for x in steps if x["pixels"] < 14 or not x["in_view"] or x["is_cut"] or x["marked"] != 1
    ] == []


def test_a_weights_gradient_is_a_heat_map_with_its_numbers_on_a_click(page):
    show(page, NETWORKS["MLP"]())
    weight = box(page, "layers.1.weight")
    assert weight.locator("polygon:visible").count() == 1 + 60
    page.keyboard.press("End")
    page.click("#fit")
    assert weight.locator("polygon:visible").count() == 1 + 2 * 60
    weight.click()
    assert page.locator("#sheet td:visible").count() == 2 * 32 * 10
    box(page, "layers.0.weight").click()
    assert "only the first 32 of 64 rows are shown" in page.inner_text("#sheet")


def test_a_fold_opens_on_a_click_and_every_neuron_is_narrated(page):
    show(page, NETWORKS["scalars"]())
    folded = page.locator(".node").count()
    page.locator(".node", has_text="×8").filter(has_text="parameter").click()
    rows = [row.split("\t") for row in page.locator("#sheet tr").all_inner_texts()[1:]]
    assert [value for _, value, _ in rows] == [
        "−1",
        "0.5",
        "0.7",
        "−0.2",
        "0.3",
        "−0.6",
        "1.1",
        "0.4",
    ]
    assert len({name for name, *_ in rows}) == 8 == page.locator(".node.lit").count()
    assert page.locator(".node").count() > 3 * folded and page.url.endswith("&unfolded")
    page.click("#close")
    page.click("#unfold")
    page.keyboard.press("End")
    while "relu" not in page.inner_text("#title"):
        page.click("#previous")
    assert [line.endswith("= 0") for line in page.locator("#lines > p").all_inner_texts()] == [
        True,
        False,
        False,
        False,
    ]


def test_a_failed_check_opens_at_the_faulty_edge(page):
    show(page, NETWORKS["report"]())
    assert page.inner_text("h1") == "mistake W1 uses z where it needs h"
    said = page.inner_text("#lines")
    assert (
        "dz = dh * (1 - z**2)" in said
        and "∂error/∂z = ∂error/∂h ⊙ (1 − h²)" in said
        and "∂error/∂W1 = " in said
    )
    claimed, true = (
        page.get_by_role("heading", name=x, exact=True).bounding_box() for x in ("claimed", "true")
    )
    assert claimed["y"] == true["y"] and page.locator("#lines td.wrong").count() == 12
    ends = [box(page, name).get_attribute("id") for name in "hz"]
    assert page.locator(".flow").get_attribute("data-edge").split() == ends


@pytest.mark.parametrize("subject", [hidden_layer(1)[0], cg.nn.MLP([2, 2])], ids=["graph", "model"])
def test_pan_and_zoom(page, subject):
    show(page, subject)
    node = page.locator(".node").first
    start = node.bounding_box()
    page.click("#zoom-in")
    zoomed = node.bounding_box()
    assert zoomed["width"] == pytest.approx(1.4 * start["width"], rel=0.02)
    page.mouse.move(400, 200)
    page.mouse.down()
    page.mouse.move(450, 200)
    page.mouse.up()
    assert node.bounding_box()["x"] == pytest.approx(zoomed["x"] + 50, abs=1)
    page.click("#fit")
    assert node.bounding_box() == pytest.approx(start, abs=1)


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_by_touch_at_390_pixels(page):
    show(page, NETWORKS["MLP"]())
    for control in page.locator("button:visible, input").all():
        place = control.bounding_box()
        assert 0 <= place["x"] <= 390 - place["width"] and 0 <= place["y"] <= 760 - place["height"]
        assert min(place["width"], place["height"]) >= 44
    assert [x for x in page.evaluate(EACH_STEP) if x["pixels"] < 10.3] == []
    page.tap("#previous")
    lit = page.locator(".node.lit")
    before, touch = page.evaluate("camera.scale"), page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 40), ("touchMove", 60), ("touchMove", 80)):
        fingers = [{"x": 195 + side * gap, "y": 200, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"camera.scale > {1.9 * before}")
    assert page.is_hidden("#sheet")
    page.tap("#previous")
    lit.tap()
    page.locator("#sheet td").first.wait_for()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_colour_scheme_is_followed(page, scheme):
    page.emulate_media(color_scheme=scheme)
    show(page, NETWORKS["report"]())
    paper, contrast = page.evaluate(r"""() => {
        const light = (colour) => colour.match(/\d+/g).slice(0, 3).reduce((sum, c, i) => sum + [0.2126, 0.7152, 0.0722][i] * (c / 255) ** 2.2, 0);
        const ratios = [...document.querySelectorAll(".node text")].map((text) => {
            const [a, b] = [text, text.parentNode.firstElementChild].map((x) => light(getComputedStyle(x).fill) + 0.05);
            return Math.max(a / b, b / a);
        });
        return [light(getComputedStyle(document.body).backgroundColor), Math.min(...ratios)];
    }""")
    assert (paper < 0.05) == (scheme == "dark") and contrast >= 4


def test_the_step_is_kept_in_the_url(page):
    show(page, NETWORKS["LSTM"]())
    for _ in range(5):
        page.click("#next")
    title = page.inner_text("h1")
    page.reload()
    assert page.url.endswith("#step=6") and page.inner_text("h1") == title
    page.evaluate("location.hash = 'step=2'")
    page.wait_for_function("document.getElementById('counter').textContent.startsWith('2 /')")


def test_names_stay_text_on_the_page(page):
    show(page, oddly_named()[0])
    for before, name in itertools.pairwise(ODD_NAMES):
        page.click("#next")
        assert page.text_content("#title") == f"{name} = sin({before})"
        page.locator(".node.lit").click()
        assert page.text_content("#sheet h2") == f"{name} = sin({before})"


def test_in_a_notebook_each_page_has_a_frame_of_its_own(page):
    drawing = cg.draw(twice())
    assert drawing.still._repr_html_() is None and drawing.still.dot == drawing.dot
    page.set_content(f"<div hidden>{drawing._repr_html_() * 2}</div>")
    page.evaluate("document.querySelector('div').hidden = false")
    first, second = (page.frame_locator("iframe").nth(i) for i in range(2))
    first.locator("#next").click()
    assert [each.locator("#counter").inner_text()[0] for each in (first, second)] == ["2", "1"]
    assert 80 < first.locator(".node.lit").bounding_box()["width"] < 300
