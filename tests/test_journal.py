"""Sending, the reads by id, the two journals, and what an actor may name."""

from itertools import product

import pytest

import brainlake as bl
from brainlake.journal import (
    ActorContext,
    CommandId,
    CorrelationId,
    NeuronId,
    PrincipalId,
    SynapseId,
)
from messaging import SAID, A, B, C, counts, heard, number, refusal, say
from support import day, in_threads, refused, typed

ADA, BOB = (ActorContext(PrincipalId.new(), name) for name in ("ada", "bob"))
ADAS, BOBS = (NeuronId.for_principal("chat", "dev", a["principalId"], "main") for a in (ADA, BOB))


@pytest.fixture
def brain(path, clock):
    with bl.open(path, clock=clock) as brain:
        brain.journal.register_contract(SAID)
        yield brain


@pytest.fixture
def journal(brain):
    return brain.journal


def test_a_delivery_is_the_envelope(brain, journal, clock):
    clock.advance(milliseconds=1500)
    before = brain.generation()
    sent = journal.send(NeuronId("App", "dev", "a"), [B], "said", {"n": 7})
    assert brain.generation() == before + 1
    assert sent == {
        "synapse": {"alias": "said", "fields": {"n": 7}},
        "synapseId": str(SynapseId(sent["synapseId"])),
        "correlationId": str(CorrelationId(sent["correlationId"])),
        "causationId": None,
        "caller": A,
        "sequence": 1,
        "timestamp": "2026-01-01T00:00:01.500Z",
    }
    assert journal.get(SynapseId(sent["synapseId"]).value) == sent


def test_every_read_is_the_same_wherever_the_records_lie(place):
    sent = []

    def send(brain):
        sent.append(say(brain.journal, len(sent), cause=sent[-1]["synapseId"] if sent else None))

    steps = [send, send, lambda brain: brain.journal.drain(), send]
    journal = place(lambda brain: brain.journal.register_contract(SAID), *steps).journal
    entries = [{"sequence": n + 1, "delivery": delivery} for n, delivery in enumerate(sent)]
    assert journal.read(A, "outgoing")["delta"] == entries
    assert journal.read(B)["delta"] == entries[:2]
    assert journal.flow(sent[0]["correlationId"]) == sent
    assert journal.causes(sent[2]["synapseId"]) == sent[:2]
    assert journal.outbox(A) == [{"delivery": sent[2], "pending": [B], "depth": 3, "attempts": 0}]
    assert journal.contracts()[-1] == SAID | {"version": 1}


def test_each_caller_counts_its_own_sends_without_gaps(brain, journal):
    first = say(journal, 1)
    with refusal(brain, "invalid_payload"):
        say(journal, "no")
    others = [say(journal, 1, caller=C), say(journal, 1)]
    assert [sent["sequence"] for sent in (first, *others)] == [1, 1, 2]
    assert (
        len({sent[key] for sent in (first, *others) for key in ("synapseId", "correlationId")}) == 6
    )


def test_threads_share_a_callers_sequence(journal):
    made = in_threads(lambda _: [say(journal, n)["sequence"] for n in range(25)])
    assert sorted(sequence for each in made for sequence in each) == list(range(1, 101))


def test_a_correlation_is_given_or_the_causes_or_new(journal):
    root, given = say(journal, 0), CorrelationId.new()
    child = say(journal, 1, caller=B, cause=root["synapseId"])
    apart = say(journal, 2, cause=child["synapseId"], correlation=given)
    assert (child["correlationId"], child["causationId"]) == (
        root["correlationId"],
        root["synapseId"],
    )
    assert (apart["correlationId"], apart["causationId"]) == (given, child["synapseId"])
    assert journal.causes(apart["synapseId"]) == [root, child]
    assert journal.causes(root["synapseId"]) == []
    assert journal.flow(given) == [apart]
    joined = say(journal, 3, correlation=root["correlationId"])
    assert journal.flow(root["correlationId"]) == [root, child, joined]
    # The id that a flow would have, had `child` started one.
    assert journal.flow(f"{int(child['synapseId'], 16) ^ 1:032x}") == []


def test_a_flow_is_in_commit_order_whatever_the_clock_says(brain, journal, clock):
    flow = CorrelationId.new()
    assert journal.flow(flow) == []
    for n, caller in enumerate([C, A, B, A, C]):
        clock.advance(seconds=-1)
        say(journal, n, caller=caller, correlation=flow)
        say(journal, 99)
        if n == 2:
            brain.checkpoint()
    assert [number(sent) for sent in journal.flow(flow)] == [0, 1, 2, 3, 4]


def test_an_unknown_delivery_or_another_owners_cause_is_not_found(brain, journal):
    foreign = say(journal, 0, [], caller="app:prod/a")["synapseId"]
    for call in (journal.get, journal.causes, lambda unknown: say(journal, 1, cause=unknown)):
        with refusal(brain, "not_found"):
            call(SynapseId.new())
    with refusal(brain, "not_found"):
        say(journal, 1, cause=foreign)


def test_sending_across_owners_is_always_forbidden(brain, journal):
    for actor in (None, ADA):
        with refusal(brain, "forbidden", "app:prod/b"):
            say(journal, 1, [B, "app:prod/b"], actor=actor)


@pytest.mark.parametrize(
    "bad",
    [
        {"caller": "a"},
        {"caller": None},
        {"receivers": ["b"]},
        {"receivers": [7]},
        {"receivers": {B: 1}},
        {"cause": "x"},
        {"cause": CommandId.new()},
        {"correlation": "0" * 32},
        {"command_id": 7},
        {"actor": "ada"},
        {"actor": {"principalId": ADA["principalId"], "username": " "}},
        {"actor": {**ADA, "admin": True}},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_identity_in_a_send_is_invalid(brain, journal, bad):
    with refusal(brain, "invalid_identity"):
        say(journal, 1, **bad)


def test_receivers_are_deduplicated_and_none_make_no_row(brain, journal):
    say(journal, 1, [])
    say(journal, 2, None)
    assert journal.outbox(A) == []
    say(journal, 3, iter([C, B, "APP:dev/c", A]))
    say(journal, 4, B)
    assert [row["pending"] for row in journal.outbox(A)] == [[C, B, A], [B]]
    assert heard(journal, A, "outgoing") == [1, 2, 3, 4]
    with refused(brain, bl.LimitExceededError, "1000"):
        say(journal, 5, [f"app:dev/{n}" for n in range(1001)])


def test_the_longest_neuron_fits_every_record(journal):
    longest = "a:b/" + "x" * 896
    say(journal, 1, [longest], caller=longest, command_id=CommandId.new())
    assert journal.drain() == counts(1)


def test_a_repeated_command_gives_its_first_delivery_and_writes_nothing(brain, journal):
    command = CommandId.new()
    first = say(journal, 1, command_id=command, actor=ADA)
    journal.drain()
    renamed = {"alias": "said", "fields": [{"id": 0, "name": "m", "type": "integer"}]}
    journal.register_contract(renamed)
    brain.compact_history(before=brain.generation())
    before = brain.generation()
    again = say(journal, 1, [B, B], command_id=command.value, actor=ADA)
    assert again == first | {"synapse": {"alias": "said", "fields": {"m": 1}}}
    assert (brain.generation(), journal.outbox(A)) == (before, [])
    other = journal.send(C, [B], "said", {"m": 2}, command_id=command)
    assert other["synapseId"] != first["synapseId"]


def test_a_command_with_anything_else_conflicts(brain, journal):
    cause = say(journal, 0)["synapseId"]
    same = {"caller": A, "receivers": [B], "alias": "said", "fields": {"n": 1}, "actor": ADA}
    same["command_id"] = CommandId.new()
    journal.send(**same)
    for change in [
        {"receivers": [C]},
        {"alias": "db.owner-id"},
        {"fields": {"n": 2}},
        {"cause": cause},
        {"correlation": CorrelationId.new()},
        {"actor": BOB},
        {"actor": None},
    ]:
        with refusal(brain, "command_conflict"):
            journal.send(**same | change)


def test_a_command_that_threads_race_to_send_is_sent_once(journal):
    command = CommandId.new()
    sent = in_threads(lambda _: say(journal, 1, command_id=command)["synapseId"], 8)
    assert (len(set(sent)), heard(journal, A, "outgoing")) == (1, [1])


def test_an_incoming_number_is_not_the_envelopes(journal):
    say(journal, 0, [])
    say(journal, 1)
    say(journal, 2, caller=C)
    journal.drain()
    delta = journal.read(B)["delta"]
    assert [(entry["sequence"], entry["delivery"]["sequence"]) for entry in delta] == [
        (1, 2),
        (2, 1),
    ]
    assert (heard(journal, B, "outgoing"), heard(journal, A)) == ([], [])


@pytest.mark.parametrize(
    ("after", "limit", "sequences", "resume"),
    [
        (0, None, [1, 2, 3], 3),
        (1, None, [2, 3], 3),
        (0, 2, [1, 2], 2),
        (2, 2**63 - 1, [3], 3),
        (1, 0, [], 1),
        (3, None, [], 3),
    ],
)
def test_a_read_gives_what_is_past_the_cursor(journal, after, limit, sequences, resume):
    for n in range(3):
        say(journal, n)
    journal.drain()
    for neuron, kind in [(A, "outgoing"), (B, "incoming")]:
        page = journal.read(neuron, kind, after, limit)
        assert [entry["sequence"] for entry in page["delta"]] == sequences
        assert (page["resumeSequence"], page["resetSnapshot"]) == (resume, None)


def test_pages_are_the_same_in_bundles_and_out_of_them(brain, journal):
    odd = 'app:dev/"\\é'
    journal.register_contract({"alias": "any", "fields": [{"id": 0, "name": "v", "type": "array"}]})
    values = [1.0, 2**63 - 1, "a\nb", "x" * 2000, {"$date": day(1)}, float("inf"), None]
    sent = []
    for n in range(100):
        cause = sent[-1]["synapseId"] if n % 2 else None
        sent.append(journal.send(odd, B, "any", {"v": [values[n % 7]]}, cause))
        if n in (5, 30, 31, 99):
            journal.drain()
    assert brain.count(type="journal_bundle") == 6
    entries = [{"sequence": n + 1, "delivery": each} for n, each in enumerate(sent)]
    for after, limit in product([0, 1, 31, 32, 33, 95, 96, 97], [0, 1, 31, 32, 33, 64, 100]):
        for neuron, kind in [(odd, "outgoing"), (B, "incoming")]:
            delta = journal.read(neuron, kind, after, limit)["delta"]
            assert typed(delta) == typed(entries[after : after + limit])


def test_a_cursor_past_the_end_gets_a_snapshot(journal):
    assert journal.read(B) == {"resumeSequence": 0, "delta": [], "resetSnapshot": None}
    assert journal.read(B, after=1)["resetSnapshot"]["tallies"] == []
    say(journal, 1)
    journal.send(A, [B], "db.owner-id", {"value": "dev"})
    say(journal, 2)
    journal.drain()
    tallies = [
        {"synapseType": "db.owner-id", "recorded": 1},
        {"synapseType": "said", "recorded": 2},
    ]
    snapshot = {"totalRecorded": 3, "lastSequence": 3, "earliestRetainedSequence": 1}
    snapshot |= {"retainedCount": 3, "tallies": tallies}
    expected = {"resumeSequence": 3, "delta": [], "resetSnapshot": snapshot}
    assert journal.read(B, after=4) == journal.read(A, "outgoing", 2**63 - 1) == expected


def test_a_bad_cursor_kind_or_limit_is_refused(brain, journal):
    for after in (-1, "1", 1.5, True):
        with refusal(brain, "invalid_cursor"):
            journal.read(B, after=after)
    for bad in ({"kind": "both"}, {"limit": -1}):
        with refused(brain, bl.BadQueryParameterError):
            journal.read(B, **bad)


def test_a_large_payload_is_stored_once_and_read_by_every_receiver(brain, journal):
    sent = journal.send(A, [B, C], "db.owner-id", {"value": "x" * 5000})
    journal.drain()
    assert [journal.read(each)["delta"][0]["delivery"] for each in (B, C)] == [sent, sent]
    assert brain.count(where={"payload": {"exists": True}}) == 1


def test_an_actor_may_not_name_another_principals_neuron(brain, journal):
    shouted = f"chat:dev/{BOB['principalId'].upper()}.main"
    calls = [journal.read, journal.outbox, journal.abandoned, journal.drain]
    calls += [lambda neuron, actor: say(journal, 1, caller=neuron, actor=actor)]
    calls += [lambda neuron, actor: say(journal, 1, [B, neuron], actor=actor)]
    for call in calls:
        for neuron in (BOBS, shouted):
            with refusal(brain, "forbidden", "another principal"):
                call(neuron, actor=ADA)
        for neuron, actor in [(BOBS, BOB), (BOBS, None), (A, ADA), ("chat:dev/a.b", ADA)]:
            call(neuron, actor=actor)


def test_an_actor_gets_only_what_it_could_read_in_a_journal(brain, journal):
    private = say(journal, 1, [BOBS], caller=BOBS)
    shared = say(journal, 2, [ADAS], caller=BOBS, cause=private["synapseId"])
    reply = say(journal, 3, [], caller=ADAS, cause=shared["synapseId"])
    for call in (journal.get, journal.causes):
        with refusal(brain, "forbidden"):
            call(private["synapseId"], actor=ADA)
    assert journal.get(shared["synapseId"], actor=ADA) == shared
    assert journal.causes(reply["synapseId"], actor=ADA) == [shared]
    assert journal.flow(private["correlationId"], actor=ADA) == [shared, reply]
    assert journal.flow(private["correlationId"], actor=BOB) == [private, shared]
    assert [journal.drain(actor=actor) for actor in (ADA, BOB)] == [counts(), counts(2)]


def test_a_view_reads_the_journal_as_it_was_and_cannot_write(brain, journal):
    sent = say(journal, 1)
    then = brain.now().journal
    say(journal, 2)
    journal.drain()
    assert (heard(then, A, "outgoing"), heard(then, B)) == ([1], [])
    assert [row["delivery"] for row in then.outbox(A)] == [sent]
    for write in (lambda: say(then, 3), then.drain, lambda: then.drain(handler=print)):
        with refused(brain, bl.ReadOnlyError):
            write()


def test_an_export_carries_the_journal(brain, journal, tmp_path):
    root = say(journal, 0, caller=C)
    sent = [root, *(say(journal, n, cause=root["synapseId"]) for n in range(1, 12))]
    brain.export(tmp_path / "all.jsonl")
    with bl.open("memory://") as other:
        other.import_(tmp_path / "all.jsonl")
        assert other.journal.flow(root["correlationId"]) == sent
        assert say(other.journal, 12)["sequence"] == 12
        assert (other.journal.drain(), heard(other.journal, B)) == (counts(13), list(range(13)))


def test_nothing_is_embedded(path):
    def embedder(texts):
        raise AssertionError(texts)

    with bl.open(path, embedder=embedder) as brain:
        brain.journal.send(A, [B], "db.owner-id", {"value": "some words"})
        assert brain.journal.drain() == counts(1)


def test_a_record_that_was_removed_is_named_and_never_skipped(brain, journal):
    for n in range(3):
        say(journal, n)
    brain.remove(f"journal:outgoing:{A}/2")
    with refused(brain, bl.ValidationRefusedError, f"{A}/2"):
        journal.read(A, "outgoing")
