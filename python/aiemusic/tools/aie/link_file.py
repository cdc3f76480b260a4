"""The file by which v++ joins a graph's PLIOs to data movers, or to the fabric's own streams."""

from typing import Any

FEED, DRAIN = "feed", "drain"  # as aie_design/movers/words.h names them
# A mover is twice as wide as a PLIO, so it fills one at half its clock.
MOVER_HZ = 312_500_000


def link_file(layout: Any, fabric_port: str | None = None) -> str:
    """With `fabric_port`, input i is the platform's stream FABRIC_PORT_i, and has no mover."""
    inputs, outputs = ([name for name, _ in ports] for ports in layout[:2])
    fed = {} if fabric_port else {name: f"{FEED}_{name}" for name in inputs}
    drained = {name: f"{DRAIN}_{name}" for name in outputs}
    sources = [
        f"{fed[name]}.stream" if fed else f"{fabric_port}_{i}" for i, name in enumerate(inputs)
    ]
    lines = [
        "[connectivity]",
        *(
            f"nk={kernel}:{len(movers)}:{','.join(movers.values())}"
            for kernel, movers in ((FEED, fed), (DRAIN, drained))
            if movers
        ),
        *(f"sc={source}:ai_engine_0.{name}" for source, name in zip(sources, inputs, strict=True)),
        *(f"sc=ai_engine_0.{name}:{mover}.stream" for name, mover in drained.items()),
        "",
        "[clock]",
        *(f"freqHz={MOVER_HZ}:{mover}" for mover in (fed | drained).values()),
    ]
    return "\n".join(lines) + "\n"
