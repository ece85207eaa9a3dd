"""What a terminal and a notebook show: pages, plots and progress bars."""

import os
import pty
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib
import nbclient
import nbformat
import pytest
from matplotlib import pyplot

import brainlake as bl
from s3_faults import TABLE, Gate
from support import day

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HOSTILE = "<script>\x1b[31m&"
SHOWN = {
    "brain": lambda b: b,
    "view": lambda b: b.now(),
    "entity": lambda b: b.get(HOSTILE),
    "relation": lambda b: b.related()[0],
    "version": lambda b: b.history(HOSTILE)[0],
    "results": lambda b: b.find(type=HOSTILE),
    "history": lambda b: b.history(HOSTILE),
    "diff": lambda b: b.diff(0, 1),
    "table": lambda b: b.aggregate(group_by=[HOSTILE]),
}


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def large():
    with bl.open("memory://") as brain:
        wide = {HOSTILE: HOSTILE * 10_000} | {f"f{n}": n for n in range(300)}
        brain.add(HOSTILE, id=HOSTILE, type=HOSTILE, metadata=wide)
        brain.relate(HOSTILE, HOSTILE, HOSTILE)
        brain.tag(HOSTILE)
        for n in range(100):
            brain.update(HOSTILE, metadata={"f0": n})
        brain.load([{"id": n, "n": n} for n in range(3000)], id="id")
        yield brain


@pytest.mark.parametrize("kind", SHOWN)
def test_users_text_stays_text_and_only_a_page_is_shown(large, kind):
    shown = SHOWN[kind](large)
    page = Page(shown._repr_html_())
    assert page.tags <= {"table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert "<script>" in page.text
    for text in (page.text, repr(shown)):
        assert "\x1b" not in text
        assert len(text) < 5000


def test_a_page_has_the_first_and_last_rows_and_fits_the_terminal(large, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    caption, _, _, *lines = repr(large.sql("SELECT n FROM thing ORDER BY n")).splitlines()
    assert caption == "Table: 3,000 rows"
    assert [line.strip() for line in lines] == [*map(str, [*range(10), "…", *range(2990, 3000)])]
    assert max(map(len, repr(large.find()).splitlines())) <= 60
    changes = large.diff(0, large.generation())
    assert repr(changes).startswith("Diff: 3,002 added, 0 removed, 0 modified")
    assert repr(changes.entities).endswith("… 2,991 more], removed=[], modified=[])")


def test_a_closed_brain_still_shows():
    brain = bl.open("memory://")
    assert "generation" in brain._repr_html_()
    brain.close()
    assert (brain._repr_html_(), repr(brain)) == (None, 'Brain("memory://", closed)')


def drawn(table, **options):
    """Plot and render, since text is only parsed then."""
    figure = table.plot(**options).figure
    figure.canvas.draw()
    pyplot.close(figure)
    return figure.axes


def texts(items):
    return [item.get_text() for item in items]


def widths(ax):
    return [bar.get_width() for bar in sorted(ax.patches, key=lambda bar: bar.get_y())]


@pytest.fixture(scope="module")
def sales():
    kinds = ["$\\frac{$", "_hidden", None]
    rows = [
        {
            "id": n,
            "at": day(1 + n // 20),
            "kind": kinds[n % 3],
            "shop": f"s{n}",
            "floor": n % 2,
            "price": n,
        }
        for n in range(60)
    ]
    with bl.open("memory://") as brain:
        brain.load(rows, id="id", time="at", type="sale")
        yield brain


METRICS = {"$n^$": {"op": "count"}, "_top": {"op": "max", "field": "price"}}


def test_a_timeline_is_a_line_for_each_group_and_a_panel_for_each_metric(sales):
    counts, tops = drawn(sales.timeline(every="1d", group_by=["kind"], metrics=METRICS))
    assert (counts.get_ylabel(), tops.get_ylabel()) == ("$n^$", "_top")
    assert texts(counts.get_legend().get_texts()) == ["$\\frac{$", "_hidden", "(null)"]
    assert [list(line.get_ydata()) for line in counts.lines] == [
        [7, 14, 20],
        [7, 13, 20],
        [6, 13, 20],
    ]
    assert matplotlib.dates.num2date(tops.lines[0].get_xdata()) == [day(1), day(2), day(3)]


def test_of_many_groups_the_largest_are_named(sales):
    options = {"group_by": ["shop"], "metrics": {"top": METRICS["_top"]}}
    (ax,) = drawn(sales.timeline(every="1d", **options))
    assert (len(ax.lines), texts(ax.get_legend().get_texts())[-1]) == (60, "51 more")
    (ax,) = drawn(sales.aggregate(**options))
    assert (widths(ax), ax.get_ylabel()) == (list(range(59, 29, -1)), "shop: the largest 30 of 60")


def test_an_aggregate_is_bars(sales):
    counts, tops = drawn(sales.aggregate(group_by=["kind"], metrics=METRICS))
    assert texts(counts.get_yticklabels()) == ["$\\frac{$", "_hidden", "(null)"]
    assert (widths(counts), widths(tops)) == ([20, 20, 20], [57, 58, 59])
    (ax,) = drawn(sales.aggregate(group_by=["kind", "floor"]))
    assert (widths(ax), texts(ax.get_legend().get_texts())) == ([10] * 6, ["0", "1"])
    assert widths(drawn(sales.aggregate())[0]) == [60]


def test_the_keys_of_a_query_are_guessed_or_given(sales):
    (ax,) = drawn(sales.sql("SELECT floor, sum(price) AS total FROM sale GROUP BY 1 ORDER BY 1"))
    assert (texts(ax.get_yticklabels()), widths(ax)) == (["0", "1"], [870, 900])
    table = sales.sql("SELECT floor, price, -price AS loss FROM sale WHERE price < 3")
    (ax,) = drawn(table, x="price", y="loss", ax=pyplot.subplots()[1])
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [1, -1], [2, -2]]


def test_what_cannot_be_drawn_says_so(sales):
    assert texts(drawn(sales.aggregate(group_by=["kind"], where={"price": -1}))[0].texts) == [
        "no rows"
    ]
    with pytest.raises(bl.BadQueryParameterError, match="no column of numbers"):
        sales.sql("SELECT kind FROM sale").plot()
    with pytest.raises(bl.BadQueryParameterError, match="'nothing'"):
        sales.aggregate().plot(y="nothing")


# The proxy keeps the copy waiting until the bar has been seen.
BACKUP = """
import brainlake as bl
brain = bl.open("memory://")
brain.load([{{"n": 1}}])
report = brain.persist({0.url!r}, storage_options={0.options!r})
"""


def test_a_terminal_gets_a_bar(watched, proxy):
    ours, theirs = pty.openpty()
    with Gate() as gate:
        proxy.inject(gate, "PUT", TABLE)
        command = [sys.executable, "-c", BACKUP.format(watched)]
        child = subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"})
        os.close(theirs)
        seen = b""
        while b" KiB [" not in seen:
            seen += os.read(ours, 4096)
    assert child.wait() == 0
    os.close(ours)
    assert b"Copying" in seen


def test_a_pipe_gets_nothing(watched, proxy):
    proxy.delay = 0.4
    command = [sys.executable, "-c", BACKUP.format(watched)]
    result = subprocess.run(command, capture_output=True, check=True)
    assert result.stdout + result.stderr == b""


def test_a_notebook_gets_a_bar_that_is_cleared_at_the_end(watched, proxy):
    gate, seen = Gate(), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            seen.append(message["content"].get("data", {}).get("text/html", ""))
            if "<progress" in seen[-1]:
                gate.__exit__()
            return super().process_message(message, cell, index)

    proxy.inject(gate, "PUT", TABLE)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(BACKUP.format(watched))])
    Client(notebook, kernel_name="python3").execute()
    assert any(markup.startswith("Copying <progress") for markup in seen)
    assert [output.data["text/html"] for output in notebook.cells[0].outputs] == [""]
