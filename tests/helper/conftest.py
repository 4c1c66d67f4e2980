"""The helper's tests import it as a device does, with nothing but the standard library, so they run on Python 3.6."""

import os
import sys

import pytest

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "..", "files"))


@pytest.fixture
def root(tmp_path, monkeypatch):
    from helper.core import layout

    monkeypatch.setattr(layout, "ROOT", str(tmp_path / "opt"))
    monkeypatch.setattr(layout, "RUN", str(tmp_path / "run"))
    return tmp_path / "opt"


@pytest.fixture
def quiet():
    return lambda *_: None
