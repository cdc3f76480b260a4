"""The Python samples of a page of the manual."""

import re

from flowgraphs import run_script

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def program(text):
    """The page with all but its samples blanked, so that a traceback gives the page's line."""
    lines = [""] * (text.count("\n") + 1)
    for fence in FENCE.finditer(text):
        if fence[2] == "python":
            for number, line in enumerate(
                fence[3].splitlines(), text.count("\n", 0, fence.start(3))
            ):
                lines[number] = line.removeprefix(fence[1])
    return "\n".join(lines)


def run_samples(page, folder):
    """What they print."""
    source = program(page.read_text())
    assert source.strip(), "a fence is not closed"
    script = folder / f"{page.stem}_md.py"
    script.write_text(source)
    done = run_script(script)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
