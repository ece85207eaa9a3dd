"""Forked workers open brains and read, whatever their parent was doing."""

import textwrap

import pytest

WORKERS = """
import faulthandler, pickle, threading, traceback, warnings
warnings.simplefilter("ignore", DeprecationWarning)
brain.load([{"n": n, "kind": str(n % 7)} for n in range(20_000)])
view = brain.now()
pickled = pickle.dumps(view)
JOIN = "SELECT count(*) AS n FROM thing a JOIN thing b USING (n) WHERE a.n < 100"

def work():
    faulthandler.dump_traceback_later(60, exit=True)
    with bl.open(url, **options) as own:
        for reader in (own, brain, view, pickle.loads(pickled)):
            assert reader.count(where={"kind": "0"}) == 2858
        assert own.sql(JOIN).to_pylist() == [{"n": 100}]
    brain.add(id=str(os.getpid()), type="worker")

def keep(job):
    while not done.is_set():
        job()

done = threading.Event()
jobs = [
    lambda: brain.add(type="noise"),
    lambda: brain.add(type="noise"),
    lambda: brain.sql(JOIN),
    lambda: brain.checkpoint(),
    lambda: bl.open(url, **options).now().count(),
]
threads = [threading.Thread(target=keep, args=(job,)) for job in jobs]
for thread in threads:
    thread.start()
endings = []
for _ in range(int(args[0])):
    if (child := os.fork()) == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    endings.append(os.waitpid(child, 0)[1])
done.set()
for thread in threads:
    thread.join()
print(set(endings), brain.count(type="worker"))
"""


@pytest.mark.parametrize(("backend", "workers"), [("disk", 4), ("s3", 2)])
def test_workers_of_a_busy_parent_read_and_write(home, workers):
    parent = home.spawn("import pyarrow\n" + textwrap.dedent(WORKERS), workers)
    assert parent.stdout.read() == f"{{0}} {workers}\n"
