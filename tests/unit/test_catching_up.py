"""What a standing deploy carries from one round to the next."""

from jetfleet.rollout.catching_up import Ledger


def after(budget, canaries="", **statuses):
    ledger = Ledger(list("abcd"), budget, 10)
    ledger.note({host: {"status": status, "reached_switch": False} for host, status in statuses.items()}, canaries, 0)
    return ledger


def test_board_that_is_up_to_date_is_looked_at_again_after_an_hour():
    ledger = after(0, a="changed", b="unreachable", c="skipped")
    assert (ledger.due(1), ledger.due(3600)) == (list("bcd"), list("abcd"))


def test_budget_counts_across_rounds():
    ledger = after(1, a="failed")
    assert ledger.due(1) == list("bcd") and ledger.allowance("bc") == 0 and ledger.allowance("ab") == 1
    ledger.note({"b": {"status": "failed"}}, "", 1)
    assert (ledger.due(2), ledger.due(21)) == ([], list("ab"))
    ledger.note({"b": {"status": "changed"}}, "", 21)
    assert ledger.due(22) == list("acd")


def test_canary_that_has_gone_back_stops_all_whatever_the_budget():
    ledger = after(9, "a", a="rolled_back")
    ledger.note({"a": {"status": "held"}}, "", 3600)
    assert ledger.due(3601) == [] and ledger.held == {"a"}
