"""The page in Chromium, from a simulated transmitter to a fix on the map."""

import re
import shutil
from math import cos, radians, remainder

import pytest
from sites import FOX, HOSTILE, TOKEN, Site, chromium, eventually, resize, site_text, way

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium")

# The road is long enough that the car never turns back, however slowly the browser runs.
DRIVE = f"""
route_deg = [[52.003, 5.004], [52.003, 5.2]]
speed_m_s = 60
[web]
token = "{TOKEN}"
[map]
attribution = '<img src=x onerror="window.hit=1">'
"""
# The hues of the strongly coloured pixels of a canvas.
HUES = """
const {data} = arguments[0].getContext("2d").getImageData(0, 0, 2000, 1), hues = [];
for (let n = 0; n < data.length; n += 4) {
  const [r, g, b] = data.slice(n, n + 3);
  if (Math.max(r, g, b) - Math.min(r, g, b) < 80) continue;
  hues.push(Math.atan2(3 ** 0.5 * (g - b), 2 * r - g - b));
}
return hues.map((turn) => turn * 180 / Math.PI);
"""
COUNT_SOUND = """
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  window.loudest = Math.max(window.loudest ?? 0, ...this.buffer.getChannelData(0));
  start.call(this, when);
};
"""


def test_a_hunt_on_a_phone_and_a_desktop(tmp_path):
    text = site_text(DRIVE, HOSTILE, signal='waveform = "fm", bandwidth_hz = 6e3')
    with chromium() as page:

        def find(selector):
            return eventually(lambda: page.find_elements("css selector", selector))[0]

        def is_on_screen(selector):
            script = "return document.querySelector(arguments[0])?.getBoundingClientRect()"
            box = page.execute_script(script, selector)
            width, height = page.execute_script("return [innerWidth, innerHeight]")
            return box and 0 <= box["x"] < box["right"] <= width and 0 < box["bottom"] <= height

        with Site(tmp_path, text) as site:
            resize(page, 390, 780)
            page.get(site.url)
            find("#login[open] #token").send_keys(TOKEN + "\n")
            page.execute_script(COUNT_SOUND)
            find("#emitters tr").click()
            assert find("#name").text == HOSTILE
            eventually(lambda: re.match(r"145\.4(29|30)\d MHz", find("#following").text))
            eventually(lambda: page.execute_script("return window.loudest > 0.05"))
            assert all(map(is_on_screen, ("#spectrum", "#emitters tr", "#release", "nav")))
            assert not is_on_screen("#map") and page.execute_script("return innerWidth") == 390

            find("nav [data-tab=hunt]").click()
            eventually(lambda: is_on_screen("#map .fix") and is_on_screen("#compass"))
            eventually(lambda: is_on_screen(".leaflet-likelihood-pane img") is not None)
            fix = eventually(lambda: [f for f in site.get("fixes") if f["major_m"] < 60])[0]
            assert way(FOX, (fix["latitude_deg"], fix["longitude_deg"]))[1] < 30

        # With the station gone the page stands still, and can be held against the geometry.
        eventually(lambda: "No link" in find("#notice").text)
        bearing_deg = float(find("#bearing").text[:3])
        off_road_m = way((52.003, 5.008), FOX)[1]
        number, unit = find("#distance").text.split()[1:]
        distance_m = float(number) * {"m": 1, "km": 1e3}[unit]
        assert distance_m * cos(radians(bearing_deg)) == pytest.approx(off_road_m, rel=0.3)
        hues = page.execute_script(HUES, find("#waterfall"))
        assert hues and all(abs(remainder(hue - bearing_deg, 360)) < 20 for hue in hues)
        assert find("#relative").text.endswith("to the left")

        resize(page, 1360, 820)
        with Site(tmp_path, text, site.port) as site:
            eventually(lambda: not find("#notice").is_displayed())
            assert all(map(is_on_screen, ("#spectrum", "#list", "#compass", "#map")))
            for name, typed in (("#freq", "145,41"), ("#gain", "12")):
                find(name).clear()
                find(name).send_keys(typed)
            find("#tuner button").click()
            eventually(lambda: (site.get("spectrum") or {}).get("freq_hz") == 145.41e6)
            assert site.get("state")["gain_db"] == 12
            find("nav [data-tab=history]").click()
            assert re.search(r"145\.4(29|30)", find("#found:has(tr)").text)
            assert find("#credit").text.startswith("<img")
        assert not page.execute_script("return window.hit")
        asked = page.execute_script("return performance.getEntriesByType('resource')")
        assert asked and all(entry["name"].startswith(site.url) for entry in asked)
        faults = [line for line in page.get_log("browser") if line["level"] == "SEVERE"]
        assert all(line["source"] == "network" for line in faults), faults
