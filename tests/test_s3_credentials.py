"""Where credentials come from, and where they must never go."""

import pickle
import traceback

import pytest

import brainlake as bl
from s3_faults import COMMIT, IMPATIENT, deny, hang_up, slow_down
from s3_proxy import error_reply
from stories import write_story
from support import found

KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


@pytest.fixture
def url(s3):
    with s3.open() as brain:
        brain.add(id="a")
    return s3.url


@pytest.fixture
def profiles(url, minio, tmp_path, monkeypatch):
    """Return a function that writes AWS files in which only one profile has working keys."""

    def write(name, settings=""):
        section = name if name == "default" else f"profile {name}"
        files = {
            "AWS_CONFIG_FILE": f"[{section}]\nregion = {minio.region}\n{settings}\n",
            "AWS_SHARED_CREDENTIALS_FILE": (
                "[other]\naws_access_key_id = other\naws_secret_access_key = other\n"
                f"[{name}]\naws_access_key_id = {minio.access_key}\n"
                f"aws_secret_access_key = {minio.secret_key}\n"
            ),
        }
        for variable, content in files.items():
            (tmp_path / variable).write_text(content)
            monkeypatch.setenv(variable, str(tmp_path / variable))
        for variable in [*KEYS, "AWS_REGION"]:
            monkeypatch.delenv(variable)

    return write


def assert_reachable(url, **options):
    with bl.open(url, storage_options=options or None) as brain:
        brain.add(id="b")
        assert found(brain) == ["a", "b"]


def assert_clean(secrets, *things):
    for thing in things:
        content = thing if isinstance(thing, bytes) else thing.encode()
        assert [secret for secret in secrets if secret.encode() in content] == [], content[:2000]


def all_that_shows(error):
    trace = "".join(traceback.format_exception(error))
    return trace, repr(error), repr(vars(error)), error.help, pickle.dumps(error)


def test_options_beat_the_environment(url, minio, proxy, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "belongs-to-other-keys")
    assert_reachable(url, **minio.options(proxy.endpoint) | {"allow_http": True})
    assert proxy.requests.only("PUT", COMMIT)


def test_the_environment_is_enough(url, minio, proxy, monkeypatch):
    for name, value in minio.environment(proxy.endpoint).items():
        monkeypatch.setenv(name, value)
    assert_reachable(url)
    assert proxy.requests.only("PUT", COMMIT)


def test_the_default_profile_is_used(url, profiles):
    profiles("default")
    assert_reachable(url)


def test_the_environment_names_a_profile(url, profiles, monkeypatch):
    profiles("lake")
    monkeypatch.setenv("AWS_PROFILE", "lake")
    assert_reachable(url)


def test_an_option_names_a_profile_and_beats_the_environment(url, profiles, monkeypatch):
    profiles("lake")
    for variable in [*KEYS, "AWS_PROFILE"]:
        monkeypatch.setenv(variable, "other")
    assert_reachable(url, aws_profile="lake")


def test_a_profile_gives_the_endpoint(url, profiles, minio, proxy, monkeypatch):
    profiles("lake", f"endpoint_url = {minio.endpoint}")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("no_proxy")
    # The proxy keeps the requests on loopback even if the profile's endpoint is overlooked.
    assert_reachable(url, aws_profile="lake", proxy_url=proxy.endpoint, **IMPATIENT)
    assert {request.headers["host"] for request in proxy.requests} == {f"127.0.0.1:{minio.port}"}


def test_an_unknown_profile_is_named(url, profiles):
    profiles("lake")
    with pytest.raises((bl.BadQueryParameterError, bl.StorageError), match="pond"):
        bl.open(url, storage_options={"aws_profile": "pond", "aws_region": "us-east-1"})


def echo(request, forward):
    """Quote the signed request in the refusal, as S3 does when a signature does not match."""
    key = request.headers["authorization"].partition("Credential=")[2].partition("/")[0]
    reply = error_reply(403, "SignatureDoesNotMatch")
    token = request.headers["x-amz-security-token"]
    quoted = (
        f"<AWSAccessKeyId>{key}</AWSAccessKeyId>"
        f"<CanonicalRequest>GET\nx-amz-security-token:{token}\n</CanonicalRequest></Error>"
    )
    reply.body = reply.body.replace(b"</Error>", quoted.encode())
    return reply


@pytest.mark.parametrize("origin", ["options", "environment"])
@pytest.mark.parametrize(
    "fault",
    [None, deny, slow_down, hang_up, echo],
    ids=["refused", "403", "503", "hang up", "echo"],
)
def test_no_error_shows_a_credential(url, proxy, monkeypatch, fault, origin):
    secrets = {
        "aws_access_key_id": "hidden-id",
        "aws_secret_access_key": "hidden-key",
        "aws_session_token": "hidden-token",
    }
    options = IMPATIENT | {"aws_endpoint": proxy.endpoint}
    if origin == "options":
        options |= secrets
    else:
        for name, value in secrets.items():
            monkeypatch.setenv(name.upper(), value)
    if fault:
        proxy.inject(fault)
    with pytest.raises(bl.StorageError) as caught:
        bl.open(url, storage_options=options)
    assert_clean(secrets.values(), *all_that_shows(caught.value))


def test_a_misspelt_option_does_not_show_its_value(s3, minio):
    with pytest.raises(bl.BadQueryParameterError) as caught:
        s3.using(aws_secret_acess_key=minio.secret_key).open()
    assert_clean([minio.secret_key], *all_that_shows(caught.value))


def test_no_repr_pickle_or_stored_file_holds_a_credential(s3, minio, locate):
    cache, backup = locate("disk"), locate("s3")
    write_story(s3.open())
    brain = s3.open(cache_dir=cache.url)
    view, (partition,) = brain.now(), brain.partitions(count=1)
    shown = [brain, view, partition, brain.find(), backup.back_up(brain), brain.verify()]
    stored = [place.contents() for place in (s3, cache, backup)]
    assert all(stored)
    assert_clean(
        [minio.access_key, minio.secret_key],
        *map(repr, shown),
        pickle.dumps(view),
        pickle.dumps(partition),
        *(part for files in stored for item in files.items() for part in item),
    )
