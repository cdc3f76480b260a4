from pathlib import Path

from . import generated

for path, text in generated(Path.cwd()).items():
    path.write_text(text)
