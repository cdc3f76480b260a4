"""What every block's dialog owes a new user, checked with the Companion's own library."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from flowgraphs import companion, run_script
from gnuradio import aiemusic as am
from gnuradio import gr
from recordings import write_sigmf
from scenes import ROOT
from servers import Port

DIALOGS = {
    dialog["id"]: dialog
    for dialog in (yaml.safe_load(path.read_text()) for path in sorted(ROOT.glob("grc/*.yml")))
}
each_dialog = pytest.mark.parametrize("dialog", DIALOGS.values(), ids=DIALOGS)
UNITS = {
    "deg_s": "deg/s", "hz_s": "Hz/s", "m_s": "m/s",
    "deg": "deg", "db": "dB", "hz": "Hz", "samp_rate": "Hz", "s": "s", "m": "m",
    "samples": "samples", "wavelengths": "wavelengths", "bins": "bins",
}  # fmt: skip
AWKWARD = 'it\'s a "b" \\n %s {0} ${id} é\\'


@pytest.fixture(scope="module")
def platform():
    return companion()


def canvas(platform, placed):
    """A new flowgraph with an array, and with these (block id, parameters) dropped on it."""
    graph = platform.make_flow_graph()
    graph.options_block.params["id"].set_value("graph")
    variables = [
        ("variable", {"id": "samp_rate", "value": "32000"}),
        ("variable_aiemusic_array", {"id": "array"}),
        ("variable_aiemusic_radar", {"id": "radar"}),
    ]
    blocks = []
    for number, (kind, values) in enumerate(variables + placed):
        blocks.append(graph.new_block(kind))
        for key, value in ({"id": f"block_{number}"} | values).items():
            blocks[-1].params[key].set_value(str(value))
    for _ in range(2):  # the first pass defines the variables
        graph.rewrite()
    graph.validate()
    return graph, blocks[len(variables) :]


def errors(block):
    """Ports aside, since nothing is wired."""
    return [text for part in (block, *block.params.values()) for text in part._error_messages]


def generate(platform, graph, folder):
    platform.Generator(graph, str(folder)).write()
    return folder / "graph.py"


def choices(dialog):
    """The defaults, and then each other choice of each drop-down list."""
    yield {}
    for parameter in dialog["parameters"]:
        options = [str(option) for option in parameter.get("options", [])]
        yield from (
            {parameter["id"]: o} for o in options if o != parameter.get("default", options[0])
        )


@each_dialog
def test_documentation_and_manual(dialog):
    module, category = dialog["category"].split("/")
    (row,) = re.findall(rf"(?m)^\| {category} \|.*", (ROOT / "docs/blocks.md").read_text())
    assert module == "[AIE MUSIC]" and dialog["label"] in row
    assert len(dialog["documentation"].split()) >= 30


def test_every_block_has_a_dialog():
    made = " ".join(dialog["templates"].get("make", "") for dialog in DIALOGS.values())
    for name in am.__all__:
        if isinstance(kind := getattr(am, name), type) and issubclass(kind, gr.basic_block):
            assert f"aiemusic.{name}(" in made


@each_dialog
def test_labels_carry_their_units(dialog):
    for parameter in dialog["parameters"]:
        for suffix, unit in UNITS.items():
            if f"_{parameter['id']}".endswith(f"_{suffix}"):
                assert re.search(rf"\({unit}\b", parameter["label"]), parameter
                break


@each_dialog
def test_asserts_explain_themselves(dialog):
    for text in dialog["asserts"]:
        match ast.parse(text.strip()[2:-1].strip(), mode="eval").body:
            case ast.BoolOp(ast.And(), [ast.Constant(str(why)), *_]) if len(why.split()) >= 3:
                pass
            case _:
                pytest.fail(f'not of the form "why" and condition: {text}')


def test_the_offload_block_can_take_the_reference_blocks_place():
    reference, offload = (
        DIALOGS[f"aiemusic_{k}"] for k in ("music_reference", "aie_music_offload")
    )
    for part in ("parameters", "inputs", "outputs", "asserts"):
        assert not [entry for entry in reference[part] if entry not in offload[part]]


def test_ports_follow_the_array(platform):
    graph, blocks = canvas(platform, [(kind, {}) for kind in DIALOGS])

    def widths():
        sides = [side for block in blocks for side in (block.sinks, block.sources)]
        return [sum(port.vlen for port in side if port.dtype == "complex") for side in sides]

    before = widths()
    graph.get_block("array").params["num_elements"].set_value("5")
    for _ in range(2):  # a variable made from another follows it at the next pass
        graph.rewrite()
    pairs = [(old, new) for old, new in zip(before, widths(), strict=True) if old and not old % 8]
    assert len(pairs) > 8 and all(8 * new == 5 * old for old, new in pairs)


def test_the_canvas_writes_a_size_as_it_was_typed(platform):
    circle = {"shape": "circle", "unit": "m", "radius_m": 0.2}
    _, (block,) = canvas(platform, [("variable_aiemusic_array", circle)])
    shown = [param.name for param in block.params.values() if param.hide == "none"]
    assert "Radius 0.2, in" in shown and "Radius (m)" not in shown


def test_the_trackers_position_port_needs_no_setting(platform):
    _, (tracker,) = canvas(platform, [("aiemusic_bearing_tracker", {})])
    assert "position" in [port.key for port in tracker.active_sinks]


def test_the_tutorials_change_of_array_loses_no_wire(platform):
    """After a dialog, Companion exports the flowgraph and imports it again."""
    graph = platform.make_flow_graph(str(ROOT / "examples/1_two_emitters.grc"))
    wires = len(graph.connections)
    assert "set Shape to Circle. " in (ROOT / "docs/tutorial.md").read_text()
    graph.get_block("array").params["shape"].set_value("circle")
    assert not graph.import_data(graph.export_data())
    graph.rewrite()
    graph.validate()
    assert graph.is_valid() and len(graph.connections) == wires


def test_a_typo_in_the_array_costs_no_wires(platform):
    graph, blocks = canvas(platform, [(kind, {}) for kind in DIALOGS])
    before = [len(block.sinks + block.sources) for block in blocks]
    graph.get_block("array").params["spacing_wavelengths"].set_value("0,5")
    graph.rewrite()
    assert [len(block.sinks + block.sources) for block in blocks] == before


def test_every_choice_constructs_and_its_callbacks_work(platform, tmp_path):
    (tmp_path / "mast.csv").write_text("x,y\n0,0\n0,0.1\n")
    np.save(tmp_path / "field.npy", np.ones((8, 1000), np.complex64))
    meta = write_sigmf(tmp_path / "field", np.ones((8, 10)), am.Array.ula(8, freq_hz=1e9))
    with Port() as closed:
        needs = {
            "variable_aiemusic_array": {"path": tmp_path / "mast.csv", "recording": meta},
            "aiemusic_sigmf_source": {"path": tmp_path / "field.npy"},
            "aiemusic_kraken_source": {"data_port": closed.port, "control_port": closed.port},
        }
        placed = []
        for kind, dialog in DIALOGS.items():
            for values in choices(dialog):
                if values and "endpoint" in {p["id"] for p in dialog["parameters"]}:
                    values["endpoint"] = "cpu"  # the emulator refuses most
                if values.get("elevation"):
                    values["array"] = "aiemusic.Array.uca(8, radius_wavelengths=0.5)"
                if kind == "aiemusic_sigmf_sink" or (values and kind == "aiemusic_bearing_log"):
                    values["path"] = f"out-{len(placed)}"
                placed.append((kind, needs.get(kind, {}) | values))
        graph, blocks = canvas(platform, placed)
        assert not [(case, errors(b)) for case, b in zip(placed, blocks, strict=True) if errors(b)]
        generate(platform, graph, tmp_path)
        (tmp_path / "build.py").write_text(
            "import graph\n"
            "app = graph.Qt.QApplication([])\n"
            "top = graph.graph()\n"
            "self, aiemusic, array, samp_rate = top, graph.aiemusic, top.array, top.samp_rate\n"
            "radar = top.radar\n"
            + "\n".join(c for block in blocks for c in block.get_callbacks() if c.endswith(")"))
        )
        done = run_script(tmp_path / "build.py")
    assert done.returncode == 0, done.stderr


@each_dialog
def test_text_stays_text(platform, dialog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(AWKWARD).write_text("x,y\n0,0\n0,0.1\n")
    for parameter in dialog["parameters"]:
        if not re.fullmatch(r"string|file_\w+|dir_select", parameter["dtype"]):
            continue
        for values in choices(dialog):  # until one shows it
            graph, (block,) = canvas(
                platform, [(dialog["id"], values | {parameter["id"]: AWKWARD})]
            )
            if block.params[parameter["id"]].hide != "all":
                break
        tree = ast.parse(generate(platform, graph, tmp_path).read_text())
        texts = {str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        assert {text for text in texts if "it's" in text} == {AWKWARD}, parameter["id"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.grc")), ids=lambda path: path.stem)
def test_examples_set_only_parameters_that_exist(platform, path):
    """The Companion drops any other in silence."""
    graph = platform.make_flow_graph()
    for block in yaml.safe_load(path.read_text())["blocks"]:
        assert set(block["parameters"]) <= set(graph.new_block(block["id"]).params), block["name"]
