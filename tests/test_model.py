"""Random histories give the naive model's answers at every generation, wherever the rows lie.

A test's id holds its seed, which replays it. Set BRAINLAKE_SEEDS to try more of them.
"""

import os
import random
from collections import Counter
from dataclasses import fields
from datetime import date
from functools import partial

import pyarrow as pa
import pytest

import brainlake as bl
from model import Draft, Model, RefusedError, Row, matches, ordered, summarise
from support import MILLISECOND, day, ids, lists, rows, tally, typed, utc

SEEDS = range(int(os.environ.get("BRAINLAKE_SEEDS", "7")))
RUNS = [
    *(("disk", "keeps", seed) for seed in SEEDS),
    *(("disk", "forgets", seed) for seed in SEEDS[::2]),
    *(("s3", "keeps", seed) for seed in SEEDS[::7]),
    *(("s3", "forgets", seed) for seed in SEEDS[1::4]),
]
STEPS = 45

IDS = list("abcdefgh")
TYPES = ["cat", "dog"]
VERBS = ["knows", "owes"]
NUMBERS = [-1, 0, 1, 1.0, 2.5, 2**53 + 1, float(2**53)]
STRINGS = ["", "1", "open", "Open", "shut", "é"]
INSTANTS = [date(2020, 1, 1), date(2020, 1, 3), utc(2020, 1, 2, 12), utc(2020, 1, 3, 0, 0, 0, 1)]
SCALARS = [True, False, *NUMBERS, *STRINGS, *INSTANTS]
LISTS = [[], [1], ["open", "shut"], [1.0, True, "1"]]
DICTS = [{}, {"x": 1}, {"x": "open", "y": {"z": 2.5}}, {"x": None, "y": 1}]

# The values of each field. Only `wild` holds lists and dicts beside scalars, and it is never
# sorted on, because their order among themselves is not specified.
VALUES = {
    "status": [None, "open", "shut", "held"],
    "n": [None, *range(-2, 6)],
    "mixed": [None, *SCALARS],
    "wild": [None, 1, "open", *LISTS, *DICTS],
    "nest": DICTS,
    "dotted.key": [1, "open"],
}
ARROW_VALUES = {
    "status": [VALUES["status"]],
    "n": [VALUES["n"]],
    "mixed": [[None, 1, 2**53 + 1], [None, 1.0, 2.5], STRINGS, [True, False], INSTANTS[2:]],
    "wild": [[None, [], ["open", "shut"]]],
    "nest": [[None, {"x": 1}, {"x": 2}]],
}
SORTABLE = ["status", "n", "mixed", "nest.x", "nest.y.z", "system.type", "system.id"]
FILTERABLE = [*SORTABLE[:5], "wild", "wild.x", "nest", "nest.y"]
METRICS = {"rows": {"op": "count"}} | {
    op: {"op": op, "field": "n"} for op in ("sum", "min", "max", "distinctCount")
}


def plain(record):
    """Return what a record of the engine or a row of the model says, for comparison."""
    if record is None:
        return None
    return typed({field.name: getattr(record, field.name, None) for field in fields(Row)})


def random_filter(rng, depth=2):
    if depth and rng.random() < 0.4:
        parts = [random_filter(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        return rng.choice([{"allOf": parts}, {"anyOf": parts}, {"not": parts[0]}])
    if rng.random() < 0.1:
        return rng.choice(
            [{"system.id": {"in": rng.sample(IDS, 3)}}, {"system.subtype": {"ne": "x"}}]
        )
    scalars = [None, *SCALARS]
    comparable = rng.choice([NUMBERS, STRINGS, INSTANTS])
    items = [1, True, "open", "shut"]
    names, operand = rng.choice(
        [
            (["eq", "ne"], rng.choice(scalars)),
            (["in", "noneOf"], rng.sample(scalars, rng.randint(0, 8))),
            (["gt", "gte", "lt", "lte"], rng.choice(comparable)),
            (["between"], rng.choices(comparable, k=2)),
            (["contains", "excludes"], rng.choice(items)),
            (["hasAll"], rng.sample(items, rng.randint(1, 2))),
            (["exists", "missing"], rng.random() < 0.5),
        ]
    )
    return {rng.choice(FILTERABLE): {rng.choice(names): operand}}


class Writer:
    """Makes the same random writes to a brain and to the model."""

    def __init__(self, rng, open_brain, clock):
        self.rng, self.open_brain, self.clock = rng, open_brain, clock
        self.brain = open_brain()
        self.model = Model()
        # A filter on a field that no row has carried would be refused.
        metadata = {"status": "open", "n": 0, "mixed": 1, "wild": DICTS[2], "nest": DICTS[2]}
        self.commit(
            [{"op": "add", "id": name, "type": "cat", "metadata": metadata} for name in "abc"]
        )

    def step(self):
        rng = self.rng
        self.clock.advance(milliseconds=rng.choice([0, 1, 1000]))
        roll = rng.random()
        if roll < 0.75:
            self.commit([self.op() for _ in range(1 if roll < 0.5 else rng.randint(2, 4))])
        else:
            self.load(rng.choice(["untimed", "timed", "timed", "snapshot"]))

        roll = rng.random()
        if roll < 0.15:
            self.brain.checkpoint()
        elif roll < 0.22:
            self.brain.compact()
        if rng.random() < 0.1:
            self.brain.close()
            self.brain = self.open_brain()

    def forget(self):
        """Give up some history, and delete the files that held it."""
        model = self.model
        model.horizon = self.rng.randint(model.horizon, max(model.horizon, model.generation - 2))
        assert self.brain.compact_history(before=model.horizon) == model.horizon
        self.brain.cleanup()

    def metadata(self):
        keys = self.rng.sample(list(VALUES), self.rng.randint(1, 4))
        return {key: self.rng.choice(VALUES[key]) for key in keys}

    def sometimes(self, **choices):
        rng = self.rng
        return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.25}

    def op(self):
        rng, model = self.rng, self.model
        entities = {row.id: row for row in model.rows(model.generation, "entity", internal=True)}
        # Picked by identity, since minted ids differ from run to run.
        edges = sorted(model.rows(model.generation, "relation"), key=lambda row: str(row.identity))
        name = rng.choice(IDS)
        live = list(entities) if entities and rng.random() < 0.9 else IDS
        metadata = self.metadata()
        attributes = self.sometimes(
            subtype=["x", "y"], visibility=["public", "internal"], data=["one", "two"]
        )
        kind = rng.choice(
            ["add"] * 3 + ["update"] * 3 + ["relate"] * 3 + ["remove", "edge", "edge"]
        )
        if kind == "edge" and edges:
            edge = rng.choice(edges).id
            if rng.random() < 0.3:
                return {"op": "unrelate", "id": edge}
            move = self.sometimes(type=VERBS, subtype=["x"])
            return {"op": "update_relation", "id": edge, "metadata": metadata, **move}
        if kind == "relate":
            ends = {"from_id": rng.choice(live), "to_id": rng.choice(live)}
            options = self.sometimes(subtype=["x"], metadata=[metadata])
            return {"op": "relate", **ends, "type": rng.choice(VERBS), **options}
        if kind == "remove":
            return {"op": "remove", "id": name}
        if kind == "update":
            unset = [key for key in rng.sample(list(VALUES), 2) if key not in metadata]
            attributes |= self.sometimes(type=TYPES, unset=[unset], if_rev=[1, 2, 3])
            return {"op": "update", "id": rng.choice(live), "metadata": metadata, **attributes}
        if_exists = rng.choice(["error", "skip", "merge"])
        if if_exists == "merge":
            # Whether a merge that changes nothing writes a version is not specified.
            metadata["salt"] = rng.random()
        attributes["type"] = entities[name].type if name in entities else rng.choice(TYPES)
        return {"op": "add", "id": name, "metadata": metadata, "if_exists": if_exists, **attributes}

    def send(self, ops):
        if len(ops) > 1:
            return list(self.brain.transact(ops).receipt.ids)
        arguments = dict(ops[0])
        call = arguments.pop("op")
        if call in ("add", "relate"):
            return [getattr(self.brain, call)(**arguments)]
        getattr(self.brain, call)(arguments.pop("id"), **arguments)
        return [ops[0]["id"]]

    def commit(self, ops):
        trial = Draft(self.model, self.clock.now)
        try:
            for number, op in enumerate(ops):
                trial.apply(op, f"minted {number}")
        except RefusedError as refusal:
            with pytest.raises(getattr(bl, str(refusal))):
                self.send(ops)
            return
        if any(row.rev != self.model.revs.get(row.id) for row in trial.ended.values()):
            # The rev left behind by a row that one batch both writes and removes is not specified.
            return
        receipt = self.send(ops)
        draft = Draft(self.model, self.clock.now)
        assert [draft.apply(*pair) for pair in zip(ops, receipt, strict=True)] == receipt
        self.model.commit(draft)

    def load(self, mode):
        rng, model = self.rng, self.model
        entity_type = rng.choice(TYPES)
        state = model.states[-1]
        names = [name for name in IDS if name not in state or state[name].type == entity_type]
        if not names:
            return
        options = {"snapshot": mode == "snapshot", "nulls": rng.choice(["clear", "clear", "keep"])}
        roles = {"id": "id", "type": entity_type}
        if mode == "timed":
            times = [self.clock.now + step * MILLISECOND for step in (1, 2, 5)]
            self.clock.advance(milliseconds=5)
            keys = [{"id": name, "time": time} for name in names for time in times]
            keys = [key | {"gone": rng.random() < 0.2} for key in keys]
            roles |= {"time": "time", "removed": "gone"}
        else:
            keys = [{"id": name} for name in names]
        keys = rng.sample(keys, rng.randint(1, min(len(keys), 6)))

        if rng.random() < 0.5:
            source = batch = [key | self.metadata() for key in keys]
        else:
            columns = rng.sample(list(ARROW_VALUES), rng.randint(1, 3))
            pools = {column: rng.choice(ARROW_VALUES[column]) for column in columns}
            batch = [key | {c: rng.choice(pool) for c, pool in pools.items()} for key in keys]
            source = pa.Table.from_pylist(batch).to_reader(max_chunksize=2)

        report = self.brain.load(source, **roles, **options)
        assert tally(report) == model.load(batch, entity_type, self.clock.now, **options), batch
        assert report.generation == model.generation


def check_records(reader, model, generation, rng):
    state = model.states[generation]
    for name in IDS:
        assert plain(reader.get(name)) == plain(state.get(name)), name

    entities, edges = model.rows(generation, "entity"), model.rows(generation, "relation")
    assert reader.counts.entities() == len(entities)
    assert reader.counts.relationships() == len(edges)
    assert reader.counts.by_type() == dict(Counter(row.type for row in entities))
    assert reader.counts.by_relationship_type() == dict(Counter(row.type for row in edges))

    name = rng.choice(IDS)
    for end, expected in {
        "node": [row for row in edges if name in (row.from_id, row.to_id)],
        "from_id": [row for row in edges if row.from_id == name],
        "to_id": [row for row in edges if row.to_id == name],
    }.items():
        actual = sorted(reader.related(**{end: name}), key=lambda edge: edge.id)
        assert list(map(plain, actual)) == list(map(plain, expected)), (end, name)


def check_queries(reader, model, generation, rng):
    for _ in range(2):
        where, internal = random_filter(rng), rng.random() < 0.5
        rows_alive = model.rows(generation, "entity", internal=internal)
        expected = [row for row in rows_alive if matches(row, where)]
        actual = sorted(reader.find(where=where, include_internal=internal), key=lambda hit: hit.id)
        assert list(map(plain, actual)) == list(map(plain, expected)), where

    where = rng.choice([{}, random_filter(rng)])
    expected = [row for row in model.rows(generation, "entity") if matches(row, where)]
    assert reader.count(where=where) == len(expected), where

    name, order = rng.choice(SORTABLE), rng.choice(["asc", "desc"])
    offset, limit = rng.choice([0, 0, 1]), rng.randint(1, 8)
    page = reader.find(where=where, order_by=name, order=order, offset=offset, limit=limit)
    assert ids(page) == ids(ordered(expected, name, order))[offset:][:limit], (where, name, order)

    key = rng.choice(["status", "system.type", "system.subtype"])
    table = reader.aggregate(group_by=[key], metrics=METRICS, where=where)
    assert rows(table) == summarise(expected, key, "n"), (where, key)


def check_time(reader, model, generation, rng):
    edges = dict.fromkeys(v.row.id for v in model.versions if v.row.kind == "relation")
    for name in [rng.choice(IDS), rng.choice([*IDS, *edges])]:
        actual = [
            (v.generation, v.timestamp, v.change, plain(v.entity))
            for v in reader.history(name)
            # A removal behind the horizon is stored for its rev. Whether it shows is unspecified.
            if v.change != "removed" or v.generation > model.horizon
        ]
        assert actual == [
            (
                v.generation,
                model.stamps[v.generation],
                v.change,
                None if v.change == "removed" else plain(v.row),
            )
            for v in model.kept(name, generation)
        ], name

    a, b = sorted(rng.randint(model.horizon, generation) for _ in range(2))
    diff, touched = reader.diff(a, b, include_internal=True), reader.changed_between(a, b)
    assert lists(diff.entities) == model.diff(a, b, "entity"), (a, b)
    assert lists(diff.relations) == model.diff(a, b, "relation"), (a, b)
    assert list(touched.entities) == model.touched(a, b, "entity"), (a, b)
    assert list(touched.relations) == model.touched(a, b, "relation"), (a, b)

    instant = (model.stamps[b] or day(1)) + rng.choice([-1, 0, 1]) * MILLISECOND
    expected = min(generation, model.generation_at(instant))
    if expected >= model.horizon:
        assert reader.as_of(instant).generation == expected
    else:
        with pytest.raises(bl.GenerationCompactedError):
            reader.as_of(instant)


def check_sql(reader, model, generation, rng):
    table = reader.sql(
        "SELECT status, count(*) AS a, sum(n) AS b, min(n) AS c, max(n) AS d,"
        " count(DISTINCT n) AS e FROM entities GROUP BY status ORDER BY status NULLS LAST"
    )
    assert rows(table) == summarise(model.rows(generation, "entity"), "status", "n")

    kind = rng.choice(["entity", "entity", "relation"])
    table = reader.sql(
        "SELECT system.id, system.generation, system.untilGeneration, system.change, system.rev"
        f" FROM {kind}_versions"
        f" WHERE system.change <> 'removed' OR system.generation > {model.horizon} ORDER BY 1, 2",
        include_internal=True,
    )
    expected = []
    for name in model.touched(0, generation, kind):
        versions = model.kept(name, generation)
        ends = [version.generation for version in versions[1:]] + [None]
        expected += [
            (name, version.generation, end, version.change, version.row.rev)
            for version, end in zip(versions, ends, strict=False)
        ]
    assert rows(table) == expected


@pytest.mark.parametrize(("backend", "history", "seed"), RUNS)
def test_the_engine_agrees_with_the_model(open_brain, clock, history, seed):
    if history == "forgets":
        open_brain = partial(open_brain, grace=0)
    writer = Writer(random.Random(seed), open_brain, clock)
    model = writer.model
    # A stream of its own, so that adding a check does not change the history of a seed.
    rng = random.Random(f"questions {seed}")

    def check(reader, generation, *checks):
        try:
            for each in checks:
                each(reader, model, generation, rng)
        except Exception as error:
            moment = f"seed {seed}, generation {generation} of {model.generation}"
            raise AssertionError(moment) from error

    for step in range(1, STEPS + 1):
        writer.step()
        if history == "forgets" and step % 10 == 0:
            writer.forget()
        assert writer.brain.generation() == model.generation
        check(writer.brain, model.generation, check_records, check_queries)
        past = rng.randint(model.horizon, model.generation)
        check(writer.brain.as_of(past), past, rng.choice([check_records, check_time]))

    for generation in range(model.horizon):
        with pytest.raises(bl.GenerationCompactedError):
            writer.brain.as_of(generation)
    for generation in range(model.horizon, model.generation + 1):
        with writer.brain.as_of(generation) as view:
            check(view, generation, check_records, check_queries, check_time, check_sql)
