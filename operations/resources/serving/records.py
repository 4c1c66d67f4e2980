"""A release as a board stores it. The board has to do the same to one, so the code is the helper's."""

from jetfleet.files.helper.core import secrets_seen
from jetfleet.files.helper.serving.formats import ReleaseRecord
from jetfleet.files.helper.serving.identity import identified
from jetfleet.files.helper.serving.identity import of as identity
from jetfleet.files.helper.serving.secrets import bearer, in_release
from jetfleet.files.helper.serving.secrets import release_with as with_secrets

__all__ = ["bearer", "identified", "identity", "secrets", "variables", "with_secrets"]


def variables(record: ReleaseRecord) -> dict[str, str]:
    return secrets_seen.variables(record["env"])


def secrets(record: ReleaseRecord | None) -> dict[str, str]:
    return in_release(record) if record else {}
