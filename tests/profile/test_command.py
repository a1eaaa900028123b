import shlex

import pytest
from click.testing import CliRunner

from prefect_dq.cli import main
from tests.profile.orders import day_of_orders, orders


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    day_of_orders(0).to_csv("orders.csv", index=False)
    return tmp_path


def run(command, typed=None):
    return CliRunner().invoke(main, shlex.split(command), input=typed)


def suggested(result):
    assert result.exit_code == 0, result.output
    return result.output.rpartition("prefect-dq ")[2]


def test_it_makes_a_project_whose_checkpoint_guards_the_file(folder):
    command = suggested(run("profile orders.csv --exclude coupon --sensitive status"))
    assert command == "run orders\n"
    written = (folder / "gx/expectations/orders/learned.json").read_text()
    assert "amount" in written and "coupon" not in written and "paid" not in written
    assert run(command).exit_code == 0
    day_of_orders(1).assign(status="SECRET").to_csv("orders.csv", index=False)
    failed = run(command)
    assert failed.exit_code == 1
    assert "SECRET" not in failed.output


def test_it_overwrites_only_when_told_to(folder):
    run("profile orders.csv")
    file = folder / "gx/expectations/orders/learned.json"
    before = file.read_text()
    refused = run("profile orders.csv --exclude coupon")
    assert (refused.exit_code, file.read_text()) == (2, before)
    assert "--overwrite" in refused.output
    assert run("profile orders.csv --exclude coupon --overwrite").exit_code == 0
    assert "coupon" not in file.read_text()


@pytest.mark.parametrize("flags", ["--partition-by placed:day --project elsewhere", "--read skiprows=0"])
def test_the_suggested_command_passes(flags):
    orders(3).to_csv("orders.csv", index=False)
    assert run(suggested(run(f"profile orders.csv {flags}"))).exit_code == 0


def test_it_asks_on_a_terminal_and_never_in_a_script(monkeypatch):
    in_a_script = run("profile")
    assert in_a_script.exit_code == 2
    assert "Missing DATA" in in_a_script.output
    monkeypatch.setattr("prefect_dq.cli.profile._on_a_terminal", lambda: True)
    assert suggested(run("profile", typed="orders.csv\nsales\n")) == "run sales\n"


def test_the_suggested_command_checks_the_keys_that_were_found(folder):
    (folder / "lists").mkdir()
    (folder / "lists/all states.csv").write_text("code\npaid\nopen\nrefunded\nlost\n")
    (folder / "coupons.csv").write_text("code\n" + "".join(f"SALE-{number}\n" for number in range(100, 160)))
    (folder / "shops.csv").write_text("id\n1\n2\n3\n4\n5\n")
    learned = run("profile orders.csv --reference 'states=lists/all states.csv' --reference coupons --reference shops")
    assert "coupon is a key into coupons.code" in learned.output
    assert "No foreign key into 'shops'" in learned.output
    assert run(suggested(learned)).exit_code == 0
    (folder / "lists/all states.csv").write_text("code\npaid\nopen\n")
    assert run(suggested(learned)).exit_code == 1
