"""Graph, link file, movers and host must agree on every name, width and size."""

import re

import pytest
from gnuradio.aiemusic import _aie
from gnuradio.aiemusic.backends.ports import GraphShape
from gnuradio.aiemusic.tools.aie.link_file import link_file
from scenes import ROOT


def text(name):
    return (ROOT / "aie_design" / name).read_text()


def constant(file, name):
    return re.search(rf'\b{name}(?:\[\])? :?= "?([\w.]+)', text(file))[1]


def entries(key):
    return [
        line.split(":")
        for line in re.findall(rf"^{key}=(.*)", link_file(GraphShape("line", 8, 128).layout), re.M)
    ]


FEED, DRAIN = (constant("movers/words.h", name) for name in ("kFeedKernel", "kDrainKernel"))
PORTS = {
    kernel: [name for name, _ in ports]
    for kernel, ports in zip((FEED, DRAIN), GraphShape("line", 8, 128).layout, strict=False)
}
MOVER_BITS = int(constant("movers/words.h", "kMoverBits"))


def arguments(kernel):
    return re.findall(
        r"(\w+)[,)]", re.search(rf"void {kernel}\(.*", text(f"movers/{kernel}.cpp"))[0]
    )


def test_link_file_makes_the_instances_that_the_host_opens():
    made = {kernel: (int(count), names.split(",")) for kernel, count, names in entries("nk")}
    assert made == {k: (len(ports), [f"{k}_{p}" for p in ports]) for k, ports in PORTS.items()}


def test_link_file_joins_each_port_to_its_own_mover_the_right_way_round():
    inward = [[f"{FEED}_{p}.{arguments(FEED)[1]}", f"ai_engine_0.{p}"] for p in PORTS[FEED]]
    outward = [[f"ai_engine_0.{p}", f"{DRAIN}_{p}.{arguments(DRAIN)[1]}"] for p in PORTS[DRAIN]]
    assert sorted(entries("sc")) == sorted(inward + outward)


def test_every_mover_is_built_and_clocked_to_fill_its_plio():
    hertz = constant("Makefile", "MOVER_HZ")
    assert sorted(entries("freqHz")) == sorted([hertz, f"{k}_{p}"] for k in PORTS for p in PORTS[k])
    bits, mhz = (int(constant("interface.h", name)) for name in ("kPlioBits", "kPlioMhz"))
    assert int(hertz) * MOVER_BITS == bits * mhz * 10**6


@pytest.mark.parametrize("kernel", PORTS)
def test_mover_arguments_are_in_the_hosts_order_and_each_has_its_interface(kernel):
    assert arguments(kernel) == re.findall(r"\bk(\w+)argument", text("movers/words.h").lower())
    pragmas = re.findall(r"#pragma HLS interface (\w+) port = (\w+)", text(f"movers/{kernel}.cpp"))
    control = [("s_axilite", port) for port in ("memory", "words", "return")]
    assert sorted(pragmas) == sorted([("m_axi", "memory"), ("axis", "stream"), *control])


@pytest.mark.parametrize("gmio", [False, True])
@pytest.mark.parametrize(
    "shape",
    [GraphShape(kind, size, 128) for kind in ("line", "table") for size in (4, 8, 16)],
    ids=repr,
)
def test_the_constructed_graphs_buffers_are_whole_mover_words_of_the_hosts_sizes(shape, gmio):
    inputs, outputs, _ = layout = _aie.Design(shape.name, gmio).layout
    assert layout == shape.layout
    assert all(8 * size % MOVER_BITS == 0 for _, size in inputs + outputs)


def test_names_that_xrt_takes_from_variables_are_those_of_the_graph():
    """The emulation cannot see these, but the AI Engine compiler records them."""
    graph = constant("interface.h", "kGraphName")
    assert set(re.findall(r"^music::.* (\w+);", text("graph/app.cpp"), re.M)) == {graph}
    top = text("graph/top.h")
    members = re.findall(r"^  (?:Input|Output|std::array<adf::input_port.*>) (\w+)[\[;]", top, re.M)
    asked = re.findall(r"top_member\(.*?\)", text("host/port.h") + text("host/engine.cpp"))
    assert re.findall(r'"(\w+)"', "".join(asked)) == members == ["inputs", "outputs", "parameters"]
