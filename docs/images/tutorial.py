"""Runs docs/tutorial.md, and keeps the pictures that it draws.

python docs/images/tutorial.py
"""

import contextlib
import re
import tempfile
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    page = (HERE.parent / "tutorial.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("".join(re.findall(r"(?s)```python\n(.*?)```", page)), {})
        for path in Path().glob("*.png"):
            picture = Image.open(path).convert("RGB")
            small = picture.quantize(method=Image.Quantize.MAXCOVERAGE)
            small.save(HERE / f"tutorial-{path.name}")
