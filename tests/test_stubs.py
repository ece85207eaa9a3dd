"""Every public name can be discovered: it has a docstring, and a stub that matches it."""

import inspect
import subprocess
import sys

import brainlake as bl


def members(name, thing):
    yield name, thing
    if inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith("brainlake")]
        # A dataclass's fields are described by its own docstring.
        fields = getattr(thing, "__dataclass_fields__", {})
        for member in {member for base in ours for member in vars(base)} - set(fields):
            found = getattr(thing, member)
            if not member.startswith("_") and (callable(found) or inspect.isdatadescriptor(found)):
                yield f"{name}.{member}", found


def test_every_public_name_has_a_docstring():
    names = [name for name in bl.__all__ if not name.startswith("_")]
    public = dict(member for name in names for member in members(name, getattr(bl, name)))
    assert {"Brain.sql", "Entity.id", "Table.plot"} <= set(public)
    assert sorted(name for name, thing in public.items() if not thing.__doc__) == []


# Reading these libraries' own types would take half a minute.
SETTINGS = """
[mypy]
[mypy-matplotlib.*,numpy.*,pandas.*,polars.*,pyarrow.*,ray.*]
ignore_missing_imports = True
follow_imports = skip
follow_imports_for_stubs = True
"""


def test_the_stubs_match_the_built_module(tmp_path):
    (tmp_path / "mypy.ini").write_text(SETTINGS)
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", "--mypy-config-file", "mypy.ini"]
    result = subprocess.run(
        [*command, "brainlake._brainlake"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
