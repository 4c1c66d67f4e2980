import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetfleet.files.helper.core.masking import mask
from jetfleet.lab.content import write_files
from jetfleet.pins import folders, programs
from jetfleet.pins.held_back import Reason
from jetfleet.rendering import env_value

FORMS = (
    str,
    repr,
    ascii,
    json.dumps,
    shlex.quote,
    quote,
    quote_plus,
    html.escape,
    env_value,
    lambda t: repr(t.encode()),
)
LETTERS = st.sampled_from("""ab9 '"\\$`%&<é日🙂/+=""")


@given(st.text(LETTERS, max_size=12), st.text(LETTERS, max_size=12), st.sampled_from(FORMS))
def test_secret_is_masked_however_it_is_quoted(start, middle, form):
    secret = f"ZZ{start}QQ{middle}XX"
    masked = mask(f"before {form(secret)} after", [secret])
    assert masked.startswith("before ") and not {"Z", "Q", "X"} & set(masked)


def test_short_cut_and_coloured_secrets():
    assert mask("pin=abc, abcdef", ["abc"]) == "pin=***, abcdef"
    assert mask("0123456789abcdefghij... and", ["0123456789abcdefghijklmnop"]) == "*** and"
    assert mask("hunt\x1b[1mer2", ["hunter2"]) == "***"


@pytest.mark.parametrize(("name", "rules"), [("app", "/app/key.pem\n"), ("a/dist/b", "dist/\nkey.pem\n")])
@pytest.mark.parametrize("has_other_owner", "01")
def test_rules_above_a_folder_hold_in_it(tmp_path, monkeypatch, name, rules, has_other_owner):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", has_other_owner)
    write_files(tmp_path, {".gitignore": rules, f"{name}/key.pem": "", f"{name}/main.py": ""})
    programs.git(["git", "init", "--quiet", str(tmp_path)])
    assert folders.pack(tmp_path / name, ()).left_out == {Reason.IGNORED: ["key.pem"]}
    assert folders.pack(tmp_path / name, (), ["key.pem"]).left_out == {}
