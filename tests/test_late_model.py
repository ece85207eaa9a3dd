"""Seeded stories of late loads, against a plain model and against one load of everything."""

import random
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count

import pytest

import brainlake as bl
from support import START, day, rows, tally

IDS = list("abcde")
VERBS = ["knows", "owns"]
MINUTES = 40
TOTAL = {"sum": {"op": "sum", "field": "n"}}


def minute(number):
    return day(1) + timedelta(minutes=number)


def key(relation):
    return relation.from_id, relation.to_id, relation.type


def state(reader):
    """What a reader holds. Relations are by their keys, since their ids are minted."""
    entities = {e.id: (e.metadata, e.rev, e.created_at, e.updated_at) for e in reader.find()}
    relations = reader.related()
    assert len({key(relation) for relation in relations}) == len(relations)
    return entities, {key(relation): relation.metadata for relation in relations}


def story(reader, entity_id):
    return [
        (v.timestamp, v.change, v.entity and (v.entity.metadata, v.entity.rev, v.entity.created_at))
        for v in reader.history(entity_id)
    ]


def over_time(reader):
    bounds = reader.history_bounds()
    grid = {"every": "1m", "start": minute(0), "end": minute(MINUTES)}
    timeline = [(time, total) for time, _, total in rows(reader.timeline(**grid, metrics=TOTAL))]
    return sorted(rows(reader.spans("n"))), timeline, bounds.oldest.timestamp


def everything(reader):
    records = [*reader.find(), *reader.related()]
    return sorted((record.to_dict() for record in records), key=lambda r: r["id"]), [
        [(version.generation, version.change) for version in reader.history(name)] for name in IDS
    ]


def load(brain, entities, relations, **options):
    roles = {"time": "t", "removed": "gone"}
    ends = {"from_id": "from", "to_id": "to", "type_column": "verb", "missing": "skip"}
    sources = [bl.Relations(relations, **ends, **roles), bl.Entities(entities, id="id", **roles)]
    return brain.load_many(sources, **options)


def random_rows(rng, numbers, entities, relations, keys):
    """Rows that differ in their id or their time, each with a value that no other has."""

    def row(**names):
        content = {name: next(numbers) for name in keys()}
        return names | {"t": minute(rng.randrange(MINUTES)), "gone": rng.random() < 0.25} | content

    def ends():
        return {"from": rng.choice(IDS[:3]), "to": rng.choice(IDS[:3]), "verb": rng.choice(VERBS)}

    def distinct(made, *names):
        return list({tuple(row[name] for name in (*names, "t")): row for row in made}.values())

    return (
        distinct([row(id=rng.choice(IDS)) for _ in range(entities)], "id"),
        distinct([row(**ends()) for _ in range(relations)], "from", "to", "verb"),
    )


def check_consistency(reader):
    """The counts, the edge index and the version tables agree with the records and histories."""
    entities, relations = state(reader)
    assert (reader.counts.entities(), reader.counts.relationships()) == (
        len(entities),
        len(relations),
    )
    for name in IDS:
        assert sorted(map(key, reader.related(node=name))) == sorted(
            other for other in relations if name in other[:2]
        )
    span = "system.generation, system.untilGeneration, system.validFrom, system.validTo"
    for table in ("entity_versions", "relation_versions"):
        listed = rows(reader.sql(f"SELECT system.id, {span}, system.change FROM {table}"))
        expected = []
        for name in {row[0] for row in listed} | set(IDS if table == "entity_versions" else ()):
            versions = list(reader.history(name))
            for version, after in zip(versions, [*versions[1:], None], strict=False):
                expected.append(
                    (
                        name,
                        version.generation,
                        after and after.generation,
                        version.timestamp,
                        after and after.timestamp,
                        version.change,
                    )
                )
        assert sorted(listed) == sorted(expected)


@pytest.mark.parametrize("backend", ["disk"])
@pytest.mark.parametrize("seed", range(12))
def test_a_file_that_grows_out_of_order_ends_as_if_loaded_once(brain, seed):
    rng = random.Random(seed)
    entities, relations = random_rows(rng, count(), 30, 40, lambda: ["n"])
    brain.define_aggregate("total", metrics=TOTAL)
    for share in (0.3, 0.5, 0.8, 1):
        known = [made[: int(share * len(made))] for made in (entities, relations)]
        load(brain, *known, late="rewrite")
    with bl.open("memory://") as once:
        load(once, entities, relations)
        for moment in map(minute, range(-1, MINUTES)):
            assert state(brain.as_of(moment)) == state(once.as_of(moment)), moment
        assert [story(brain, name) for name in IDS] == [story(once, name) for name in IDS]
        assert over_time(brain) == over_time(once)
    assert brain.query_aggregate("total").to_pylist() == brain.aggregate(metrics=TOTAL).to_pylist()
    check_consistency(brain)


@dataclass
class Step:
    """A generation of the line: whole contents by id or key, or None for a removal."""

    stamp: object
    meta: dict | None
    entities: dict = field(default_factory=dict)
    relations: dict = field(default_factory=dict)
    # The entities that were removed and added again.
    reborn: tuple = ()
    # Until it is first played, its contents are rows to merge.
    fresh: bool = False


class Model:
    def __init__(self):
        self.line = []

    def insert(self, entities, relations, meta):
        def content(row):
            return None if row["gone"] else {name: row[name] for name in "xy" if name in row}

        for stamp in sorted({row["t"] for row in entities + relations}):
            step = Step(stamp, meta, fresh=True)
            step.entities = {row["id"]: content(row) for row in entities if row["t"] == stamp}
            step.relations = {
                (row["from"], row["to"], row["verb"]): content(row)
                for row in relations
                if row["t"] == stamp
            }
            earlier = [at for at, other in enumerate(self.line) if other.stamp <= stamp]
            self.line.insert(max(earlier, default=-1) + 1, step)

    def play(self):
        """Give the state after each step, and each entity's story. Drops what writes nothing."""
        entities, relations, revs, states = {}, {}, dict.fromkeys(IDS, 0), []
        stories = {name: [] for name in IDS}
        for step in list(self.line):
            for name, given in list(step.entities.items()):
                before = entities.pop(name, None)
                if given is None and not before:
                    del step.entities[name]
                elif given is None:
                    stories[name].append((step.stamp, "removed", None))
                else:
                    content = before[0] | given if before and step.fresh else given
                    created = before[2] if before and name not in step.reborn else step.stamp
                    revs[name] += 1
                    step.entities[name] = content
                    entities[name] = (content, revs[name], created, step.stamp)
                    change = "updated" if before else "added"
                    stories[name].append((step.stamp, change, entities[name][:3]))
                    if not before:
                        step.reborn = tuple(other for other in step.reborn if other != name)
            previous = dict(relations)
            for ends in list(relations):
                if any(end not in entities or end in step.reborn for end in ends[:2]):
                    del relations[ends]
                    step.relations.setdefault(ends, None)
            for ends, given in list(step.relations.items()):
                before = relations.pop(ends, {})
                if given is not None and ends[0] in entities and ends[1] in entities:
                    relations[ends] = step.relations[ends] = before | given if step.fresh else given
                elif ends in previous:
                    step.relations[ends] = None
                else:
                    del step.relations[ends]
            if step.fresh and not step.entities and not step.relations:
                self.line = [other for other in self.line if other is not step]
            else:
                states.append((step.stamp, (dict(entities), dict(relations))))
            step.fresh = False
        return states, stories


def commit_something(brain, rng, numbers, model):
    """Make one ordinary commit, and note its net result."""
    before, relations = brain.now(), list(brain.related())
    alive = sorted(entity.id for entity in before.find())
    name, content = rng.choice(IDS), {rng.choice("xy"): next(numbers)}
    add = {"op": "add", "id": name, "metadata": content, "if_exists": "merge"}
    choices = [[add], [{"op": "remove", "id": name}], [{"op": "remove", "id": name}, add]]
    if alive:
        ends = {"from_id": rng.choice(alive), "to_id": rng.choice(alive)}
        choices += [[{"op": "relate", **ends, "type": rng.choice(VERBS), "metadata": content}]] * 2
    if relations:
        relation = rng.choice(sorted(relations, key=key)).id
        move = {"type": rng.choice(VERBS), "metadata": content}
        choices += [[{"op": "unrelate", "id": relation}]]
        choices += [[{"op": "update_relation", "id": relation, **move}]] * 2
    ops, meta = rng.choice(choices), {"commit": next(numbers)}
    try:
        after = brain.transact(ops, meta=meta)
    except bl.RelationIdentityConflictError:
        return
    if after.generation == before.generation:
        return
    touched, step = after.since(before), Step(after.timestamp, meta)
    for name in touched.entities:
        old, new = before.get(name), after.get(name)
        step.entities[name] = new and new.metadata
        step.reborn += (name,) * bool(old and new and old.created_at != new.created_at)
    step.relations = {key(old): None for old in relations if old.id in touched.relations}
    step.relations |= {key(r): r.metadata for r in after.related() if r.id in touched.relations}
    model.line.append(step)


@pytest.mark.parametrize(
    ("backend", "seed"), [("disk", seed) for seed in range(16)] + [("s3", 100)]
)
def test_rewrites_among_commits_follow_the_model(open_brain, clock, seed):
    rng, numbers, model, brain, known = random.Random(seed), count(), Model(), open_brain(), {}
    for number in range(6):
        # Some stories stamp their commits anywhere, so that stamps step backwards.
        for later in sorted(rng.sample(range(MINUTES), 4)):
            clock.now = minute(later if seed % 2 else 6 * number + later // 8)
            commit_something(brain, rng, numbers, model)
        known[brain.generation()] = everything(brain)
        clock.now, meta = START, {"load": number}
        made = random_rows(rng, numbers, 5, 8, lambda: rng.sample("xy", rng.choice([1, 2])))
        foreseen = load(brain, *made, late="rewrite", meta=meta, dry_run=True)
        report = load(brain, *made, late="rewrite", meta=meta)
        assert report == foreseen
        assert sum(tally(report)) + report.skipped == sum(map(len, made))
        assert load(brain, *made, late="rewrite").generation == report.generation
        model.insert(*made, meta)
        states, stories = model.play()
        if rng.random() < 0.5:
            rng.choice([brain.checkpoint, brain.compact, brain.flush])()
            brain.close()
            brain = open_brain()
        if number % 2:
            for moment in {stamp for stamp, _ in states}:
                at = max(at for at, (stamp, _) in enumerate(states) if stamp <= moment)
                assert state(brain.as_of(moment)) == states[at][1], moment
                assert brain.generation_at(moment).meta == model.line[at].meta
            assert {name: story(brain, name) for name in IDS} == stories
            check_consistency(brain)
    for generation, then in known.items():
        assert everything(brain.as_of(generation)) == then
    check_consistency(brain.as_of(rng.randrange(brain.generation())))

    now = everything(brain)
    brain.close()
    brain = open_brain()
    brain.compact_history(before=rng.randrange(brain.generation()))
    check_consistency(brain)
    records, histories = everything(brain)
    assert records == now[0]
    for kept, whole in zip(histories, now[1], strict=True):
        assert kept == whole[len(whole) - len(kept) :]
        assert bool(kept) == bool(whole)
