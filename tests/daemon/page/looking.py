"""What the browser's tests have in common."""

import copy

IMAGE = '<img src=x onerror="document.title=1">'
SCRIPT = "</script><marquee>open & $shut"

_INKED = """([id, from, to]) => {
    const canvas = document.querySelector(`#${id} canvas`);
    const [left, width] = [from * canvas.width, (to - from) * canvas.width];
    const bytes = canvas.getContext("2d").getImageData(left, 0, width, canvas.height).data;
    const vivid = (i) => bytes[i + 3] > 20 && Math.abs(bytes[i] - bytes[i + 1]) > 30;
    return bytes.filter((byte, i) => i % 4 === 0 && vivid(i)).length;
}"""


async def ink(tab, chart, start=0, stop=1):
    """How many coloured pixels a chart has, between those shares of its width."""
    return await tab.evaluate(_INKED, [chart, start, stop])


async def reads(tab, selector, words):
    await tab.locator(selector, has_text=words).first.wait_for()


async def headline(tab):
    return await tab.get_attribute("#verdict", "class"), await tab.inner_text("h1")


def with_markup(status):
    """A copy, in which the channels and units have names that look like markup."""
    status = copy.deepcopy(status)
    for sensor in status["sensors"].values():
        count = (sensor["shape"] or [1])[0]
        sensor |= {"channels": [f"{IMAGE} {index}" for index in range(count)], "units": ["<marquee>"] * count}
    for variable in status["variables"].values():
        for carrier in variable["carriers"]:
            carrier["channel"] = f"{IMAGE} {carrier['channel']}"
    return status
