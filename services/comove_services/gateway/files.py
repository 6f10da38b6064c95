"""Where the pages' styles and scripts are. The chart library comes inside Plotly's Python package."""

from importlib.resources import files
from pathlib import Path

STATIC = Path(__file__).with_name("static")
PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
