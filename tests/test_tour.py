"""The tour runs, and shows what it was saved with."""

from pathlib import Path

import nbclient
import nbformat

DOCS = Path(__file__).resolve().parent.parent / "docs"


def shown(cell):
    """A cell's outputs. A picture's bytes depend on matplotlib's version, so it counts as one."""
    for output in cell.get("outputs", []):
        forms = output.get("data", {})
        if "image/png" in forms:
            yield "a picture"
        elif output.get("name") != "stderr":
            yield forms.get("text/html") or forms.get("text/plain") or output["text"]


def test_the_tour_gives_its_saved_outputs(monkeypatch):
    monkeypatch.setenv("BRAINLAKE_PROGRESS", "0")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    saved, fresh = (nbformat.read(DOCS / "tour.ipynb", as_version=4) for _ in range(2))
    nbclient.NotebookClient(fresh, resources={"metadata": {"path": DOCS}}).execute()
    for before, after in zip(saved.cells, fresh.cells, strict=True):
        assert list(shown(after)) == list(shown(before)), before.source
