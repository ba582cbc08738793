import pytest

_CRASHES = ("Failed activation", "Completing activity as failed")


@pytest.fixture(autouse=True)
def nothing_crashes(caplog):
    """The product outlives its own exceptions, so a story could end well and hide one."""
    yield
    crashes = [r for r in caplog.get_records("call") if any(c in r.getMessage() for c in _CRASHES)]
    errors = [record.exc_info[1] if record.exc_info else record.getMessage() for record in crashes]
    assert [error for error in errors if getattr(error, "type", None) != "no_such_record"] == []
