"""Running flowgraphs in tests, always with a deadline."""

import inspect
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pmt
import pytest
import yaml
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks.base import Block
from gnuradio.aiemusic.blocks.messages import to_pmt
from gnuradio.aiemusic.blocks.runner import run as run_flowgraph
from gnuradio.grc.core import Constants, Messages
from gnuradio.grc.core.platform import Platform

DEADLINE_S = 120


def run(top_block, until=None, timeout_s=DEADLINE_S):
    """To the end, or until `until()` holds. Raises a block's error, or TimeoutError."""
    run_flowgraph(top_block, timeout_s, until)


def tag(offset, key, value):
    return gr.python_to_tag({"offset": offset, "key": pmt.intern(key), "value": to_pmt(value)})


def tags_of(sink):
    return [(t.offset, str(t.key), pmt.to_python(t.value)) for t in sink.tags()]


def snapshot_source(x, tags=(), repeat=False):
    """x: (batch, elements, samples)."""
    return blocks.vector_source_c(np.ravel(x), repeat, x[0].size, list(tags))


def connect_streams(top_block, x, block, tags=(), repeat=False):
    """x: (elements, samples), a stream into each input. Every stream has the tags, as from UHD."""
    for port, stream in enumerate(x):
        top_block.connect(blocks.vector_source_c(stream, repeat, 1, list(tags)), (block, port))


def collect(block, spectrum=True):
    """Subscribes. The function returned gives all reports so far as one."""
    parts = []
    block.subscribe(parts.append, spectrum)

    def joined():
        return am.Report.concatenate(list(parts))

    joined.parts = parts
    return joined


class SyncBlock(Block):
    """One output item for each input item: write `work`. Sinks too."""

    def general_work(self, input_items, output_items):
        count = min(len(items) for items in (*input_items, *output_items))
        done = self.work([x[:count] for x in input_items], [y[:count] for y in output_items])
        if done > 0:
            self.consume_each(done)
        return done


class Inbox(Block):
    """Keeps the messages that reach its port "in"."""

    def __init__(self):
        super().__init__("inbox")
        self.messages = []
        self.message_input("in", self.messages.append)


def write_grc(folder, block_list, connections, **options):
    """block_list: (name, id, parameters); connections: (from, port, to, port). Headless."""
    state = {"coordinate": [0, 0], "rotation": 0, "state": "enabled"}
    options = {"id": "graph", "generate_options": "no_gui", "run_options": "run"} | options
    document = {
        "options": {"parameters": options, "states": state},
        "blocks": [
            {
                "name": name,
                "id": kind,
                "parameters": {key: str(value) for key, value in parameters.items()},
                "states": state,
            }
            for name, kind, parameters in block_list
        ],
        "connections": [[str(part) for part in edge] for edge in connections],
        "metadata": {"file_format": 1},
    }
    path = Path(folder) / f"{options['id']}.grc"
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return path


@cache
def companion():
    """Companion's library of blocks, which takes longer to load than a flowgraph to compile."""
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as folder:
        # Keeps its block cache out of the user's home: on Debian 12, and on 13.
        patch.setattr(Constants, "CACHE_FILE", f"{folder}/cache.json", raising=False)
        patch.setenv("XDG_CACHE_HOME", folder)
        conda = "install_prefix" in inspect.signature(Platform.Config).parameters
        more = {"install_prefix": gr.prefix()} if conda else {}
        platform = Platform(version=gr.version(), prefs=gr.prefs(), **more)
        platform.build_library()
    return platform


def compile_grc(grc_file, folder):
    """As grcc does. Gives the script's path, or raises ValueError with the compiler's words."""
    said, paths = [], (str(Path(path).resolve()) for path in (grc_file, folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Messages, "MESSENGERS_LIST", [said.append])
        _, script = companion().load_and_generate_flow_graph(*paths)
    if not script:
        raise ValueError("".join(said))
    return Path(script)


def run_script(script, *args, cwd=None, timeout_s=DEADLINE_S):
    """Runs it offscreen, by default in its own folder, which is also its home."""
    cwd = cwd or Path(script).parent
    return subprocess.run(
        [sys.executable, str(script), *map(str, args)],
        cwd=cwd,
        env=os.environ | {"HOME": str(cwd), "QT_QPA_PLATFORM": "offscreen"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
