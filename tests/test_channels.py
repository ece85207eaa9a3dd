"""Channels: ids, references, participants, and creating and changing channels."""

import re
import time
import uuid

import pytest

import brainlake as bl
from brainlake import channels
from brainlake.channels import CynapseError
from channeling import GH, NOW, create, fails, inbox, log, logged, say, seqs, spec

REVIEWER = "401f424e-d5e5-55d8-b43e-b50f8b8e9cae"


@pytest.fixture
def memory(clock):
    with bl.open("memory://", clock=clock) as brain:
        yield brain


@pytest.fixture
def store(memory):
    return memory.channels


def derived(name):
    return str(uuid.uuid5(uuid.UUID("0199a6c4-5b1e-5c3a-9d2f-6e7c8b9a0d1e"), name))


@pytest.fixture
def hub(store):
    registered = store.register_participant({"key": "acme:hub", "kind": "service", "name": "hub"})
    return registered["participant"]["id"]


def register(store, by, name="Reviewer", key="acme:role/reviewer", kind="agent"):
    return store.register_participant({"key": key, "kind": kind, "name": name, "registeredBy": by})


def test_the_contracts_id_examples(store, hub):
    assert channels.CYNAPSE_NAMESPACE == "0199a6c4-5b1e-5c3a-9d2f-6e7c8b9a0d1e"
    assert channels.HANDLED_TAG == "cynapse.handled"
    assert channels.channel_key(GH) == "subject:gh:R_kgDOPfmJ6A"
    assert channels.channel_id_of(GH) == "0531b529-5681-5678-a2e4-9a2699fb907b"
    assert create(store, subject=GH)["id"] == "0531b529-5681-5678-a2e4-9a2699fb907b"
    reviewer = register(store, hub)
    assert reviewer["participant"]["id"] == REVIEWER
    assert reviewer["channel"]["id"] == "81ad5ed2-24de-576c-b8ee-4e73d4891e12"
    assert create(store, "dm", key="dm:a,b")["id"] == "91298375-2897-5190-9d11-03e761a101e6"
    assert channels.uuidv5("é") == derived("é")


@pytest.mark.parametrize(
    ("name", "native"),
    [("GH", "x"), ("1a", "x"), ("", "x"), ("a:b", "x"), ("gh", ""), ("gh", "a b"), ("gh", "a\n")],
)
def test_a_malformed_subject_fails(store, name, native):
    subject = {"store": name, "nativeId": native}
    with fails(store):
        channels.channel_key(subject)
    with fails(store):
        create(store, subject=subject)


def test_minted_ids_sort_in_order_within_a_millisecond_and_hold_their_time():
    minted = [channels.uuidv7(ms) for _ in range(2000) for ms in (5, 2**48 - 1)]
    for ids, ms in [(minted[::2], 5), (minted[1::2], 2**48 - 1)]:
        assert ids == sorted(set(ids))
        assert {(channels.timestamp_of(id), uuid.UUID(id).version) for id in ids} == {(ms, 7)}
    before = time.time() * 1000
    assert before - 1 <= channels.timestamp_of(channels.uuidv7().upper()) <= time.time() * 1000
    for call, argument in [(channels.uuidv7, 2**48), (channels.timestamp_of, REVIEWER)]:
        with pytest.raises(CynapseError):
            call(argument)


def test_a_uuid_has_hyphens_and_either_case():
    assert channels.is_uuid(REVIEWER)
    assert channels.is_uuid(REVIEWER.upper())
    others = [REVIEWER.replace("-", ""), f"{{{REVIEWER}}}", f"{REVIEWER}\n", "", "g" + REVIEWER[1:]]
    assert not any(map(channels.is_uuid, others))


@pytest.mark.parametrize(
    ("ref", "url", "markdown"),
    [
        ("gh:a/b.c", "https://github.com/a/b.c", "[a/b.c]({})"),
        ("gh:a/b#12", "https://github.com/a/b/issues/12", "[a/b#12]({})"),
        ("gh:a/b@abc1234", "https://github.com/a/b/commit/abc1234", "[a/b@abc1234]({})"),
        ("gh:a/b:fix/x", "https://github.com/a/b/tree/fix/x", "[a/b:fix/x]({})"),
        ("npm:@a/b", "https://www.npmjs.com/package/@a/b", "[@a/b]({})"),
        ("asana:42", "https://app.asana.com/0/0/42", "[asana:42]({})"),
        ("https://example.com/a_(b)", "https://example.com/a_(b)", "<{}>"),
        ("http://example.com", "http://example.com", "<{}>"),
        ("http://a/><b>", "http://a/><b>", "<http://a/%3E%3Cb%3E>"),
        (
            "npm:a](b)",
            "https://www.npmjs.com/package/a](b)",
            r"[a\](b)](https://www.npmjs.com/package/a]%28b%29)",
        ),
        ("a`b", None, "`` a`b ``"),
        *[
            (ref, None, f"`{ref}`")
            for ref in ["gh:a", "gh:a/b#x", "gh:a/b@abc123", "gh:a/b@ABC1234", "asana:x", "auth#3"]
        ],
    ],
)
def test_references_become_links(ref, url, markdown):
    expected = {"ref": ref, "markdown": markdown.format(url)} | ({"url": url} if url else {})
    assert channels.render_ref(ref) == expected


def test_add_participant_upserts_with_no_channel_and_no_entry(store):
    token = store.changes()["token"]
    store.add_participant({"id": "b", "kind": "agent", "name": "Old"})
    bob = store.add_participant({"id": "b", "kind": "human", "name": "Bob"})
    assert bob == {"id": "b", "kind": "human", "name": "Bob", "status": "live"}
    assert (store.participants(), store.resolve_address("Bob")) == ([bob], {"participant": bob})
    assert store.changes() == {"token": token, "channels": []}
    assert store.search() == []
    with fails(store, "unknown_address"):
        store.resolve_address("Old")
    with fails(store, match="empty"):
        store.add_participant({"id": "", "kind": "human", "name": "Bob"})


def test_an_unknown_id_becomes_a_live_agent_when_a_write_uses_it(store):
    create(store, members=[{"participant": "member", "role": "r"}])
    inbox(store, owner="owner")
    store.mark_read("auth", "reader")
    store.unread("nobody")
    assert store.participants() == [
        {"id": id, "kind": "agent", "name": id, "status": "live"}
        for id in ["ada", "member", "owner", "reader"]
    ]


def test_registering_creates_an_address_and_logs_it_there(store, hub):
    registered = register(store, hub, "  The Reviewer ")
    about = {"key": "acme:role/reviewer", "kind": "agent", "name": "The Reviewer"}
    about["registeredBy"] = hub
    assert registered["participant"] == {"id": REVIEWER, "status": "live", **about}
    channel = registered["channel"]
    assert channel == store.get_channel_by_subject({"store": "cynapse", "nativeId": REVIEWER})
    assert [channel[key] for key in ["handle", "kind", "type", "title", "owner"]] == [
        *["The-Reviewer", "address", "cynapse.participant", "The Reviewer", REVIEWER]
    ]
    assert log(store, channel["id"], 1) == [
        ("member.joined", hub, {"participant": REVIEWER, "role": "owner"}),
        ("participant.registered", hub, {"participant": REVIEWER, **about}),
    ]
    assert store.resolve_address("hub")["participant"]["registeredBy"] == hub
    assert log(store, "hub")[-1][1] == hub


def test_registering_again_is_a_no_op_and_revives_the_retired(store, memory, hub):
    first, generation = register(store, hub), memory.generation()
    assert (register(store, hub, "Other"), memory.generation()) == (first, generation)
    assert store.retire_participant(REVIEWER, "ada")["status"] == "retired"
    assert log(store, "Reviewer")[-1] == ("participant.retired", "ada", {"participant": REVIEWER})
    generation = memory.generation()
    assert store.retire_participant(REVIEWER, "ada")["status"] == "retired"
    assert memory.generation() == generation
    assert [it["id"] for it in store.participants({"status": "retired"})] == [REVIEWER]

    other = register(store, hub, "second", "acme:second", "service")["participant"]["id"]
    revived = register(store, other, "Other")
    assert revived["participant"] == first["participant"] | {"registeredBy": other}
    assert revived["channel"]["id"] == first["channel"]["id"]
    assert log(store, "Reviewer")[-1][:2] == ("participant.registered", other)
    assert store.participants({"registeredBy": other}) == [revived["participant"]]


def test_an_id_that_was_used_before_it_was_registered_is_adopted(store, hub):
    create(store, members=[{"participant": REVIEWER, "role": "r"}])
    assert register(store, hub, kind="human")["participant"]["kind"] == "human"
    assert [it["id"] for it in store.participants()].count(REVIEWER) == 1


def test_registration_refusals(store, hub):
    register(store, hub)
    for key in ["plain", ":x", "x:", "a b:c", "a:b c"]:
        with fails(store, match="key"):
            register(store, hub, key=key)
    with fails(store, match="name"):
        register(store, hub, " \t", "a:b")
    for by in [None, REVIEWER]:
        with fails(store, match="service"):
            register(store, by, key="a:b")
    with fails(store, "not_found"):
        register(store, "nobody", key="a:b")
    with fails(store, "id_conflict", "kind"):
        register(store, hub, kind="human")


@pytest.mark.parametrize(
    ("name", "handle"),
    [
        ("a  b!?c", "a-b-c"),
        ("a - b", "a---b"),
        ("._/:-é x.y/z:-- !", "x.y/z:"),
        ("日本", "participant"),
        ("hub", "hub-401f424e"),
        (REVIEWER.upper(), f"{REVIEWER.upper()}-401f424e"),
        pytest.param("a" + "-" * 200_000 + "b--", "a" + "-" * 200_000 + "b", id="long"),
    ],
)
def test_an_address_handle_comes_from_the_name(store, hub, name, handle):
    assert register(store, hub, name)["channel"]["handle"] == handle
    assert store.resolve_address(handle)["participant"]["id"] == REVIEWER


def test_renaming_a_participant_renames_its_address(store, memory, hub):
    register(store, hub)
    assert store.rename_participant(REVIEWER, " New Name ", "ada")["name"] == "New Name"
    assert log(store, "New-Name", 3) == [
        ("channel.renamed", "ada", {"from": "Reviewer", "to": "New-Name"}),
        (
            "participant.renamed",
            "ada",
            {"participant": REVIEWER, "from": "Reviewer", "to": "New Name"},
        ),
    ]
    generation = memory.generation()
    store.rename_participant(REVIEWER, "New Name", "ada")
    assert memory.generation() == generation
    for name, handle in [("Reviewer", "Reviewer"), ("hub", "hub-401f424e")]:
        store.rename_participant(REVIEWER, name, "ada")
        assert store.resolve_address(REVIEWER)["channel"]["handle"] == handle


def test_retiring_and_renaming_need_a_participant_with_an_address(store):
    bob = store.add_participant({"id": "b", "kind": "human", "name": "Bob"})
    for id, code in [("nobody", "not_found"), ("b", "failure")]:
        with fails(store, code):
            store.retire_participant(id, "ada")
        with fails(store, code):
            store.rename_participant(id, "Rob", "ada")
    assert store.rename_participant("b", "Bob", "ada") == bob


def test_an_address_resolves_by_id_name_or_any_handle_exactly(store, hub):
    register(store, hub, "Old Name")
    store.rename_participant(REVIEWER, "New Name", "ada")
    create(store)
    inbox(store, owner=REVIEWER)
    for name in [REVIEWER, "New Name", "New-Name", "Old-Name"]:
        found = store.resolve_address(name)
        assert (found["participant"]["id"], found["channel"]["handle"]) == (REVIEWER, "New-Name")
    for name in ["Old Name", "new name", "New", "auth", "inbox", "", found["channel"]["id"]]:
        with fails(store, "unknown_address"):
            store.resolve_address(name)
    store.retire_participant(REVIEWER, "ada")
    with fails(store, "unknown_address"):
        store.resolve_address(REVIEWER)


def test_an_ambiguous_address_lists_its_candidates(store, hub):
    register(store, hub, "Sam")
    store.add_participant({"id": "1", "kind": "human", "name": "Sam"})
    with fails(store, "ambiguous_address") as caught:
        store.resolve_address("Sam")
    assert caught.value.details == {
        "candidates": [
            {"id": "1", "kind": "human", "name": "Sam"},
            {"id": REVIEWER, "kind": "agent", "name": "Sam", "registeredBy": hub},
        ]
    }
    assert store.resolve_address("Sam", ["human", "service"])["participant"]["id"] == "1"


def test_a_new_channel_has_its_defaults(store, clock):
    channel = create(store)
    assert channels.timestamp_of(channel["id"]) == clock()
    assert channel == {
        "id": channel["id"],
        "handle": "auth",
        "kind": "work",
        "type": "topic",
        "title": "T",
        **{key: [] for key in ["subjects", "aliases", "members", "context", "pinned"]},
        "conventions": [],
        "traits": {"membership": "open", "wake": False},
        "state": "active",
        "stats": {"entries": 1, "lastSeq": 1, "lastAt": NOW},
        "createdAt": NOW,
    }
    assert store.get_channel("auth") == store.get_channel(channel["id"].upper()) == channel
    assert store.get_channel("Auth") is store.get_channel(REVIEWER) is None
    assert store.get_channel_by_subject(GH) is None


def test_creation_logs_itself_then_the_owner_the_members_and_the_context(store):
    members = [{"participant": who, "role": "dev"} for who in ["zed", "own", "bob"]]
    traits = {"membership": "fixed", "retention": "30d", "defaultView": "v"}
    about = {"kind": "address", "owner": "own", "subject": GH, "purpose": "P"}
    lists = {"members": members, "context": ["z", "a", "z"], "conventions": ["y", "x"]}
    channel = create(store, **about, **lists, traits=traits, state="draft")
    roles = [("own", "owner"), ("zed", "dev"), ("bob", "dev")]
    joined = [{"participant": who, "role": role} for who, role in roles]
    assert log(store) == [
        ("channel.created", "ada", {"handle": "auth", "type": "topic", "title": "T", **about}),
        *[("member.joined", "ada", member) for member in joined],
        *[("context.added", "ada", {"ref": ref}) for ref in "zaz"],
    ]
    assert channel == store.get_channel("auth")
    assert channel["members"] == [member | {"cursor": 0} for member in joined]
    assert (channel["context"], channel["conventions"]) == (["z", "a"], ["y", "x"])
    assert (channel["traits"], channel["state"]) == (traits | {"wake": False}, "draft")
    assert say(store, author="outsider")["seq"] == 8
    assert store.get_channel("#subject:gh:R_kgDOPfmJ6A") is None


@pytest.mark.parametrize(
    "more",
    [
        {"key": "subject:gh:x"},
        {"subject": GH, "key": "k"},
        {"subject": GH, "anchor": "taken#1"},
        {"kind": "address", "owner": "ada"},
        {"kind": "address", "subject": GH},
        {"owner": "ada"},
        {"members": [{"participant": "", "role": "r"}]},
        *[{"handle": handle} for handle in ["taken", "", "-a", "a b", "a#1", "é", "a\n", REVIEWER]],
    ],
    ids=str,
)
def test_creation_refusals(store, more):
    create(store, "taken")
    with fails(store):
        store.create_channel(spec("auth") | more)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda store: create(store, "b", kind="dm"), "address"),
        (lambda store: create(store, "b", colour="red"), "colour"),
        (lambda store: create(store, "b", traits={"wake": 1}), "traits: wake"),
        (lambda store: store.append("auth", {"author": "ada"}), "type is missing"),
        (lambda store: say(store, data=[1]), "data"),
        (lambda store: say(store, tags="one"), "tags"),
        (lambda store: store.entries("auth", {"limit": -1}), "limit"),
        (lambda store: store.entries("auth", {"after_seq": 1}), "afterSeq"),
        (lambda store: store.mark_read("auth", "ada", -1), "seq"),
        (lambda store: store.get_channel(7), "ref"),
    ],
)
def test_a_malformed_argument_is_a_usage_error_that_names_it(store, call, match):
    create(store)
    with fails(store, "usage", match):
        call(store)


def test_an_anchor_derives_the_id_and_becomes_the_parent(store):
    parent, entry = create(store), say(store)
    child = create(store, "child", anchor="auth#2", key="loses")
    assert child["id"] == derived(entry["id"])
    assert child["parent"] == {"channelId": parent["id"], "entryId": entry["id"], "seq": 2}
    assert log(store, "child")[0][2]["anchor"] == entry["id"]
    assert create(store, "child", anchor=entry["id"]) == child
    with fails(store, "not_found"):
        create(store, "orphan", anchor="auth#9")


def test_creating_again_gives_the_channel_unless_a_field_differs(store, memory):
    create(store, "old", key="k")
    channel, generation = store.rename_channel("old", "auth", "ada"), memory.generation()
    same = {"key": "k", "purpose": "new", "author": "newcomer", "traits": {"wake": False}}
    assert create(store, **same) == create(store, "old", **same) == channel
    assert memory.generation() == generation
    others = {"handle": "x", "type": "x", "title": "x", "traits": {"wake": True}}
    for field, value in others.items():
        with fails(store, "id_conflict", field) as caught:
            store.create_channel(spec("auth", key="k") | {field: value})
        assert caught.value.details == {"id": channel["id"], "field": field}

    address = {"subject": GH, "kind": "address", "owner": "ada"}
    channel = create(store, "repo", **address)
    assert store.create_channel(spec("repo", **address) | others) == channel
    with fails(store, "id_conflict", "kind"):
        create(store, "repo", subject=GH)
    with fails(store, "id_conflict", "owner"):
        create(store, "repo", **address | {"owner": "bob"})


def test_each_registered_address_has_a_new_subject(store):
    subjects = [inbox(store, handle)["subjects"][0] for handle in "ab"]
    assert subjects[0] != subjects[1]
    for subject in subjects:
        assert (subject["store"], uuid.UUID(subject["nativeId"]).version) == ("cynapse", 7)
        assert store.get_channel_by_subject(subject)["id"] == channels.channel_id_of(subject)
    for more in [{}, {"owner": "ada", "subject": GH}, {"owner": "ada", "kind": "work"}]:
        with fails(store):
            store.register_address(spec("c", **more))


def test_an_added_subject_leads_to_the_channel(store):
    moved = {"store": "a.b-2", "nativeId": "Moved"}
    create(store, subject=GH)
    create(store, "other")
    channel = store.add_subject("auth", moved, "bob")
    assert channel["subjects"] == [GH, moved]
    assert log(store, after=1) == [("channel.subject-added", "bob", {"subject": moved})]
    assert store.add_subject("auth", moved, "bob") == channel
    assert store.get_channel_by_subject(moved) == create(store, "new", subject=moved) == channel
    assert store.get_channel_by_subject(moved | {"nativeId": "moved"}) is None
    with fails(store):
        store.add_subject("other", moved, "bob")


def test_a_handle_stays_with_its_channel_for_good(store):
    create(store, "z")
    create(store, "other")
    store.rename_channel("z", "m", "ada")
    channel = store.rename_channel("z", "a", "bob")
    assert (channel["handle"], channel["aliases"]) == ("a", ["m", "z"])
    assert log(store, "m")[-1] == ("channel.renamed", "bob", {"from": "m", "to": "a"})
    assert store.rename_channel("a", "a", "ada") == channel
    assert store.entry("z#1")["channel"] == "a"
    assert store.rename_channel("a", "z", "ada")["aliases"] == ["a", "m"]
    for handle in ["m", "z", "no good", REVIEWER]:
        with fails(store):
            store.rename_channel("other", handle, "ada")
    with fails(store):
        create(store, "m")


def test_a_new_owner_takes_the_role_and_the_old_one_stays(store):
    inbox(store)
    assert logged(store.set_owner("inbox", "ada", "x"))[2] == {"from": "ada", "to": "ada"}
    entry = store.set_owner("inbox", "bob", "x")
    assert entry["seq"] == 4
    assert log(store, "inbox", 3) == [
        ("channel.owner-changed", "x", {"from": "ada", "to": "bob"}),
        ("member.joined", "x", {"participant": "bob", "role": "owner"}),
        ("member.joined", "x", {"participant": "ada", "role": "member"}),
    ]
    channel = store.get_channel("inbox")
    roles = [(member["participant"], member["role"]) for member in channel["members"]]
    assert (channel["owner"], roles) == ("bob", [("ada", "member"), ("bob", "owner")])
    create(store)
    with fails(store, match="work channel"):
        store.set_owner("auth", "bob", "x")


def test_five_changes_log_even_when_repeated_and_never_duplicate(store):
    id, first, second = create(store)["id"], say(store)["id"], say(store)["id"]
    lifecycle = {"key": "lifecycle", "kind": "lifecycle", "to": "done"}
    for role, state, filter in [("dev", "active", {}), ("lead", "done", {"tags": ["x"]})]:
        entries = [
            store.add_member("auth", "bob", role, "x"),
            store.add_context("auth", "gh:a/b", "x"),
            store.pin(second, "x"),
            store.pin("auth#2", "x"),
            store.set_lifecycle("auth", "done", "x"),
            store.define_view("auth", "v", filter, "x"),
        ]
        assert entries == store.entries("auth")[-6:]
        assert [(*logged(entry), entry["refs"]) for entry in entries] == [
            ("member.joined", "x", {"participant": "bob", "role": role}, []),
            ("context.added", "x", {"ref": "gh:a/b"}, ["gh:a/b"]),
            ("pinned", "x", {"target": second, "seq": 3}, ["auth#3"]),
            ("pinned", "x", {"target": first, "seq": 2}, ["auth#2"]),
            ("state.changed", "x", lifecycle | {"from": state}, []),
            ("view.defined", "x", {"name": "v", "filter": filter}, []),
        ]
    channel = store.get_channel("auth")
    assert channel["members"] == [{"participant": "bob", "role": "lead", "cursor": 0}]
    assert (channel["context"], channel["pinned"], channel["state"]) == (["gh:a/b"], [2, 3], "done")
    store.define_view("auth", "a", {"types": []}, "x")
    assert store.views("auth") == [
        {"channelId": id, "name": "a", "filter": {"types": []}},
        {"channelId": id, "name": "v", "filter": {"tags": ["x"]}},
    ]
    assert store.states() == []


def test_lists_trees_and_briefings(store, clock):
    def handles(found):
        return [channel["handle"] for channel in found]

    def shape(trees):
        return {tree["channel"]["handle"]: shape(tree["children"]) for tree in trees}

    create(store, "z")
    say(store, "z")
    for handle, more in [("y", {"anchor": "z#2"}), ("x", {"anchor": "z#1", "type": "bug"})]:
        clock.advance(seconds=1)
        create(store, handle, **more)
    clock.advance(seconds=1)
    tied = [create(store, "w", anchor="y#1", state="done"), inbox(store)]
    assert handles(store.list_channels()) == [
        *"zyx",
        *handles(sorted(tied, key=lambda channel: channel["id"])),
    ]
    queries = [{"kind": "address"}, {"type": "bug"}, {"state": "done"}, {"parent": "z"}]
    assert [handles(store.list_channels(query)) for query in queries] == [
        *[["inbox"], ["x"], ["w"], ["y", "x"]]
    ]
    assert handles(store.children("z")) == ["y", "x"]
    assert shape(store.tree()) == {"z": {"y": {"w": {}}, "x": {}}, "inbox": {}}
    assert shape(store.tree("y")) == {"y": {"w": {}}}

    store.pin("z#2", "bob")
    store.define_view("z", "v", {}, "bob")
    waiting = store.set_state("z", {"key": "a", "kind": "k", "status": "open"}, "bob")
    store.set_state("z", {"key": "b", "kind": "k", "status": "resolved"}, "bob")
    brief = store.brief("z", "ada")
    assert brief == {
        "channel": store.get_channel("z", "ada"),
        "states": [waiting],
        "pinned": [store.entry("z#2")],
        "views": store.views("z"),
        "children": [
            {key: child[key] for key in ["id", "handle", "type", "title", "state"]}
            for child in store.children("z")
        ],
    }
    assert brief["channel"]["stats"]["unread"] == 4


def test_a_tree_past_its_limit_is_refused(store):
    create(store, "c0")
    for level in range(100):
        create(store, f"c{level + 1}", anchor=f"c{level}#1")
    assert store.tree("c1")[0]["channel"]["handle"] == "c1"
    with fails(store, match="100 levels"):
        store.tree()


def test_every_call_on_an_unknown_channel_or_entry_is_not_found(store):
    create(store)
    state, note = {"key": "k", "kind": "k", "status": "open"}, {"author": "a", "type": "t"}
    calls = {
        **dict.fromkeys(["children", "tree", "brief", "views", "entries"], ()),
        **dict.fromkeys(["set_owner", "rename_channel", "add_context", "set_lifecycle"], "xa"),
        **dict.fromkeys(["add_tags", "remove_tags"], (["t"], "a")),
        "pin": "a",
        "mark_read": "a",
        "add_member": "bra",
        "add_subject": (GH, "a"),
        "define_view": ("v", {}, "a"),
        "set_state": (state, "a"),
        "append": [note],
        "append_unless": (note, {}),
    }
    for name, arguments in calls.items():
        for ref in ["nothing", REVIEWER, "auth#9"]:
            with fails(store, "not_found", ref):
                getattr(store, name)(ref, *arguments)
    for call, query in [
        (store.list_channels, {"parent": "x"}),
        (store.states, {"channel": "x"}),
        (store.search, {"channels": ["auth", "x"]}),
    ]:
        with fails(store, "not_found"):
            call(query)


def test_names_longer_than_an_entitys_id_work(store):
    long = "x" * 5000
    create(store, long, author=long, subject={"store": "s", "nativeId": long})
    store.add_member(long, long + "y", "r", long)
    store.set_state(long, {"key": long, "kind": "k", "status": "open"}, long)
    assert [it["count"] for it in store.unread(long + "y")] == [3]
    assert (store.states()[0]["key"], store.get_channel(long + "y")) == (long, None)


def test_the_default_store_is_under_cynapse_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CYNAPSE_HOME", raising=False)
    assert channels.resolve_db_path() == str(tmp_path / ".cynapse/cynapse.db")
    monkeypatch.setenv("CYNAPSE_HOME", "")
    assert channels.resolve_db_path() == str(tmp_path / ".cynapse/cynapse.db")
    monkeypatch.setenv("CYNAPSE_HOME", str(tmp_path / "a/b"))
    with channels.open_store(clock=lambda: 1767323045678) as store:
        assert create(store)["createdAt"] == "2026-01-02T03:04:05.678Z"
    with pytest.raises(bl.ClosedError):
        store.get_channel("auth")
    with bl.open(tmp_path / "a/b/cynapse.db") as brain:
        assert seqs(brain.channels.entries("auth")) == [1]


@pytest.mark.parametrize("name", ["cynapse.db", "cynapse.db/notes.txt"])
def test_a_path_that_holds_something_else_is_left_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"SQLite format 3\0")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(CynapseError, match=re.escape("cynapse.db")) as caught:
        channels.open_store(tmp_path / "cynapse.db")
    assert (caught.value.code, caught.value.exit_code) == ("storage", 1)
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / name).read_bytes() == b"SQLite format 3\0"


def test_a_record_that_was_changed_from_outside_is_reported(store, memory):
    id = create(store)["id"]
    say(store)
    memory.update(f"channels_entry:{id}#1", metadata={"seq": "one"})
    memory.remove(f"channels_entry:{id}#2")
    for after, match in [({"limit": 1}, "malformed"), ({"afterSeq": 1}, "missing")]:
        with fails(store, "storage", match):
            store.entries("auth", after)
