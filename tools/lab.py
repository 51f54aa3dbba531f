"""Open the book in JupyterLab, on this machine only. Any arguments are passed on to JupyterLab."""

import sys
from pathlib import Path

import nbformat
from jupyterlab.labapp import LabApp
from nbformat.sign import NotebookNotary

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = ROOT / "tools" / "book" / "lab"
# The book keeps its own list of trusted notebooks, and leaves the reader's alone.
SIGNATURES = ROOT / "build" / "lab"
OPTIONS = {
    "ServerApp.ip": "127.0.0.1",
    # The chapters link to the manual and the source, and JupyterLab opens nothing above its root.
    "ServerApp.root_dir": ROOT,
    "ServerApp.tornado_settings": {"static_custom_path": [str(SETTINGS)]},
    "LabApp.default_url": "/lab/tree/notebooks/00_start_here.ipynb",
    "LabApp.app_settings_dir": SETTINGS,
    "LabApp.custom_css": True,
    "NotebookNotary.data_dir": SIGNATURES,
}


def trust_chapters() -> None:
    """Sign the chapters, since JupyterLab disables a slider in a notebook that it doesn't trust."""
    SIGNATURES.mkdir(parents=True, exist_ok=True)
    notary = NotebookNotary(data_dir=str(SIGNATURES))
    for path in ROOT.glob("notebooks/[01][0-9]_*.ipynb"):
        notary.sign(nbformat.read(path, as_version=4))


def main() -> None:
    trust_chapters()
    options = [f"--{name}={value}" for name, value in OPTIONS.items()]
    LabApp.launch_instance([*options, *sys.argv[1:]])


if __name__ == "__main__":
    main()
