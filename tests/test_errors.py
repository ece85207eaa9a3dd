"""Typed errors and the limits."""

import pickle

import pytest

import brainlake as bl
from support import day, found, refused

MIB = 2**20
REFUSALS = {
    "EntityExistsError": lambda b: b.add(id="a"),
    "EntityNotFoundError": lambda b: b.update("z", data="x"),
    "RelationNotFoundError": lambda b: b.update_relation("z", weight=0.5),
    "RevisionConflictError": lambda b: b.remove("a", if_rev=5),
    "GenerationConflictError": lambda b: b.transact([{"op": "add"}], if_at_generation=0),
    "ValidationRefusedError": lambda b: b.load([{"id": "z", "t": day(1)}], id="id", time="t"),
    "BadQueryParameterError": lambda b: b.as_of(99),
    "NoGenerationAtError": lambda b: b.generation_at(day(1)),
    "UnresolvableFieldError": lambda b: b.find(where={"m": 1}),
    "UnsupportedOperatorError": lambda b: b.find(where={"n": {"like": 1}}),
    "SqlError": lambda b: b.sql("SELEC"),
    "LimitExceededError": lambda b: b.add(id="x" * 1025),
}
OTHERS = [
    "CeremonyInProgressError",
    "CeremonyReadOnlyError",
    "CeremonyUnavailableError",
    "ClosedError",
    "CommitUnknownError",
    "ExportFieldsProjectionUnavailableError",
    "ExportRowLimitExceededError",
    "FormatTooNewError",
    "GenerationCompactedError",
    "MetadataIndexNotReadyError",
    "ModelUnavailableError",
    "PersistAbortedError",
    "ProjectionConflictError",
    "ReadOnlyError",
    "RelationIdentityConflictError",
    "RepairStoppedError",
    "SnapshotTargetExistsError",
    "StorageError",
    "StoreNotFoundError",
    "StoreUnreadableError",
    "TimeIndexNotReadyError",
    "VFSError",
    "WorkingStateHasNoHistoryError",
]


def nested(key, depth, value=1):
    for _ in range(depth):
        value = {key: value}
    return value


def circular():
    value = {}
    value["self"] = value
    return value


def facts(error):
    names = ["code", "retryable", "help", "id", "expected", "actual", "late"]
    return type(error), str(error), [getattr(error, name, None) for name in names]


@pytest.fixture
def brain(brain):
    brain.add(id="a", metadata={"n": 1})
    return brain


@pytest.mark.parametrize("name", [*REFUSALS, *OTHERS])
def test_every_error_extends_the_base(name):
    assert issubclass(getattr(bl, name), bl.BrainyError)


def test_a_bad_parameter_is_also_a_value_error():
    assert issubclass(bl.BadQueryParameterError, ValueError)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_has_a_code_and_survives_pickling(brain, name):
    with refused(brain, getattr(bl, name)) as caught:
        REFUSALS[name](brain)
    error = caught.value
    assert isinstance(error.code, str)
    assert error.code
    assert error.retryable is False
    assert facts(pickle.loads(pickle.dumps(error))) == facts(error)


@pytest.mark.parametrize(
    "arguments",
    [{"id": ""}, {"type": ""}, {"visibility": "secret"}, {"if_exists": "replace"}],
    ids=str,
)
def test_a_meaningless_argument_is_refused(brain, arguments):
    with refused(brain, (bl.ValidationRefusedError, bl.BadQueryParameterError)):
        brain.add(**arguments)


def test_a_misspelt_option_is_not_ignored(brain):
    with pytest.raises(TypeError, match="wehre"):
        brain.find(wehre={"n": 2})


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda b: b.add(id="é" * 513), id="id in bytes"),
        pytest.param(lambda b: b.load([{"id": "x" * 1025}], id="id"), id="loaded id"),
        pytest.param(lambda b: b.add("x" * 17 * MIB), id="data"),
        pytest.param(lambda b: b.add(metadata={"v": "x" * 17 * MIB}), id="metadata"),
        pytest.param(lambda b: b.load([{"v": "x" * 17 * MIB}]), id="loaded record"),
        pytest.param(lambda b: b.add(metadata=nested("k", 70)), id="deep value"),
        pytest.param(lambda b: b.add(metadata=circular()), id="circular value"),
        pytest.param(lambda b: b.find(where=nested("not", 70, {"n": 1})), id="deep filter"),
        pytest.param(lambda b: b.find(where={"n": {"in": [0] * 1_000_001}}), id="operand list"),
        pytest.param(lambda b: b.sql("SELECT 1" + " " * MIB), id="sql text"),
    ],
)
def test_a_limit_is_enforced(brain, call):
    with refused(brain, bl.LimitExceededError):
        call(brain)


def test_a_record_cannot_grow_past_the_limit_by_merging(brain):
    brain.update("a", metadata={"one": "x" * 9 * MIB})
    with refused(brain, bl.LimitExceededError):
        brain.update("a", metadata={"two": "y" * 9 * MIB})


def test_what_is_within_the_limits_works(holding):
    brain = holding({"deep": nested("k", 60), "long": {"n": 1, "text": "x" * MIB}})
    assert brain.get("deep").metadata == nested("k", 60)
    assert len(brain.get("long").metadata["text"]) == MIB
    assert found(brain, nested("not", 60, {"n": 1})) == ["long"]
    assert found(brain, {"n": {"in": list(range(50_000))}}) == ["long"]
