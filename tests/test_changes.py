"""The change feed: `changes` and `on_change` give every commit once and in order."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from queue import Queue

import pytest

import brainlake as bl
from s3_faults import slow_down
from support import WAIT, refused, second


def written(facts):
    return [(fact.generation, [op.id for op in fact.ops]) for fact in facts]


def feed_threads():
    return [thread for thread in threading.enumerate() if thread.name == "brainlake-feed"]


def test_it_resumes_from_a_point_and_passes_over_what_is_hidden(place):
    brain = place(
        lambda b: b.add(id="a"),
        lambda b: b.add_many([{"id": "b"}, {"id": "h", "visibility": "internal"}]),
        lambda b: b.update("a", retention="latest-only"),
        lambda b: b.remove("b"),
        lambda b: b.remove("h"),
    )
    feed = brain.changes()
    brain.add(id="later")
    assert (written(islice(feed, 1)), feed.generation) == ([(1, ["a"])], 1)
    assert (written(feed), feed.generation) == ([(2, ["b"]), (4, ["b"])], 5)
    assert written(brain.changes(feed.generation)) == [(6, ["later"])]
    hidden = brain.as_of(5).changes(second(1), include_internal=True)
    assert written(hidden) == [(2, ["b", "h"]), (4, ["b"]), (5, ["h"])]
    assert written(brain.changes(kinds=["verb"])) == []


def test_a_follower_gets_every_commit_of_other_processes_once_and_in_order(brain, home):
    script = """
        for n in range(20):
            brain.add(id=f"{args[0]}-{n}")
            if n % 7 == 6:
                brain.compact()
        brain.load([{"id": f"{args[0]}-20"}], id="id")
        brain.close()
    """
    children = [home.spawn(script, name, grace=1) for name in "ab"]
    seen = written(islice(brain.changes(follow=True, timeout=WAIT), 42))
    assert [child.wait(WAIT) for child in children] == [0, 0]
    assert [generation for generation, _ in seen] == list(range(1, 43))
    for name in "ab":
        own = [entity_id for _, (entity_id,) in seen if entity_id.startswith(name)]
        assert own == [f"{name}-{n}" for n in range(21)]


def test_a_timeout_ends_the_wait_and_the_feed_can_go_on(brain, open_brain):
    feed = brain.changes(follow=True, timeout=0.02)
    assert written(feed) == []
    open_brain().add(id="a")
    assert written(feed) == [(1, ["a"])]


@pytest.mark.parametrize("closed", ["feed", "brain"])
def test_closing_ends_a_follower_that_waits(brain, closed):
    feed = brain.changes(follow=True)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(written, feed)
        assert wait([waiting], 0.05).not_done
        {"feed": feed, "brain": brain}[closed].close()
        assert waiting.result(WAIT) == []


def test_a_feed_that_does_not_follow_is_never_cut_short_quietly(brain):
    brain.add(id="a")
    feed = brain.changes()
    brain.close()
    with pytest.raises(bl.ClosedError):
        next(feed)


def test_ctrl_c_stops_a_follower_and_loses_nothing(brain):
    feed = brain.changes(follow=True)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        next(feed)
    brain.add(id="a")
    assert next(feed).generation == 1


def test_bad_arguments_are_refused(brain):
    async def later(_):
        pass

    calls = [
        lambda: brain.changes(1),
        lambda: brain.changes(timeout=1),
        lambda: brain.changes(follow=True, timeout=-1),
        lambda: brain.now().changes(follow=True),
        lambda: brain.on_change("print"),
        lambda: brain.on_change(later),
    ]
    for call in calls:
        with refused(brain, bl.BadQueryParameterError):
            call()
    assert feed_threads() == []


def test_closing_lets_a_callback_catch_up_and_leaves_no_thread(brain, open_brain):
    brain.add(id="a")
    new, every = [], []
    subscription = brain.on_change(new.append)
    brain.on_change(every.append, since=0)
    open_brain().add(id="b")
    subscription.close()
    brain.add(id="c")
    brain.close()
    assert (written(new), subscription.generation, subscription.active) == ([(2, ["b"])], 2, False)
    assert written(every) == [(1, ["a"]), (2, ["b"]), (3, ["c"])]
    assert feed_threads() == []


def test_a_callback_that_raises_is_logged_and_gets_the_next_commit(brain, caplog):
    seen = []

    def callback(fact):
        seen.append(fact.generation)
        raise ValueError("no good")

    with brain.on_change(callback) as subscription:
        brain.add()
        brain.add()
    assert (seen, subscription.error) == ([1, 2], None)
    assert [str(record.exc_info[1]) for record in caplog.records] == ["no good"] * 2


def test_a_callback_may_write_and_may_close_the_brain(brain):
    seen = Queue()

    def callback(fact):
        brain.add() if fact.generation < 5 else brain.close()
        seen.put(fact.generation)

    subscription = brain.on_change(callback)
    brain.add()
    assert [seen.get(timeout=WAIT) for _ in range(5)] == [1, 2, 3, 4, 5]
    subscription.close()
    assert (subscription.error, feed_threads()) == (None, [])


def test_closing_ends_a_callback_that_feeds_itself(brain):
    subscription = brain.on_change(lambda _: brain.add())
    brain.add()
    subscription.close()
    assert brain.generation() > subscription.generation >= 1


def test_cancel_leaves_the_backlog(brain):
    brain.add()
    brain.add()
    seen, started = [], Queue()

    def callback(fact):
        seen.append(fact.generation)
        started.get(timeout=WAIT).cancel()

    started.put(subscription := brain.on_change(callback, since=0))
    subscription.close()
    assert (seen, subscription.generation) == ([1], 1)


def test_a_subscription_that_falls_behind_the_horizon_says_so(brain, caplog):
    entered, go_on = threading.Event(), threading.Event()
    subscription = brain.on_change(lambda _: (entered.set(), go_on.wait(WAIT)))
    brain.add()
    assert entered.wait(WAIT)
    brain.add()
    brain.add()
    brain.compact_history(before=3)
    go_on.set()
    subscription.close()
    assert isinstance(subscription.error, bl.GenerationCompactedError)
    assert "stopped after generation 1" in caplog.text
    with refused(brain, bl.GenerationCompactedError):
        brain.changes(1)
    assert [fact.generation for fact in brain.changes(2)] == [3]


def test_a_subscription_waits_out_a_failure_of_s3(s3, watched, proxy):
    writer, seen, failures = s3.open(), Queue(), threading.Semaphore(0)

    def fail(request, forward):
        failures.release()
        return slow_down(request, forward)

    subscription = watched.using(max_retries=0).open().on_change(seen.put)
    proxy.inject(fail, times=3)
    assert all(failures.acquire(timeout=WAIT) for _ in range(3))
    writer.add(id="a")
    assert written([seen.get(timeout=WAIT)]) == [(1, ["a"])]
    assert subscription.error is None


def test_the_interpreter_exits_with_callbacks_and_followers_running(home, path):
    script = """
        import threading, time
        brain.on_change(lambda fact: print(fact.generation))
        brain.on_change(lambda fact: time.sleep(1000))
        for timeout in (None, 0.001):
            feed = brain.changes(follow=True, timeout=timeout)
            drain = lambda feed: [list(feed) for _ in itertools.count()]
            threading.Thread(target=drain, args=(feed,), daemon=True).start()
        read = lambda: [brain.get("a") for _ in itertools.count()]
        threading.Thread(target=read, daemon=True).start()
        brain.add()
    """
    child = home.spawn(script)
    assert (child.communicate(timeout=WAIT)[0], child.returncode) == ("1\n", 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parent_s_callback(brain, path):
    with brain.on_change(lambda _: None) as subscription:
        if (child := os.fork()) == 0:
            subscription.close()
            brain.close()
            os._exit(int(subscription.active))
        assert (os.waitpid(child, 0)[1], subscription.active) == (0, True)
