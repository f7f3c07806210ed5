"""`fairfront sync` and `fairfront ui`, the second in real Chromium."""

import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from playwright.sync_api import expect

from fairfront import sync, ui
from fairfront.errors import StudyError
from fairfront.store.record import load
from fairfront_train.errors import InputError
from tests.support.browser import SERVER_MILLISECONDS, visiting
from tests.support.mirror import assert_mirrors, experiment_of, runs_of, trial_runs
from tests.support.processes import FAIRFRONT, has_ended, wait_for
from tests.support.results import HOSTILE
from tests.support.tracked_studies import new_study

pytestmark = pytest.mark.mlflow


def test_two_syncs_at_once_copy_a_study_to_another_server_once(tmp_path, proxy, team):
    record = new_study(tmp_path / "study", 6)
    command = [*FAIRFRONT, "sync", str(record.folder), "--tracking-uri", proxy.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as other:
        link = sync(record.folder, proxy.address)
        assert other.communicate()[0] == link + "\n"

    results = record.results()
    assert_mirrors(team, results)
    assert len(runs_of(team, results, ViewType.ALL)) == 7
    assert sum(path.endswith("report.html") for path, _ in proxy.requests) == 1
    assert link.startswith(
        f"{proxy.address}/#/experiments/{experiment_of(team, results).experiment_id}/runs?"
    )
    best = results.recommended.number
    model = Path(team.download_artifacts(trial_runs(team, results)[best].info.run_id, "model", str(tmp_path)))
    assert f"weights of {best}".encode() in [file.read_bytes() for file in model.iterdir()]
    assert (model / "MLmodel").is_file()
    assert not (record.folder / "mlflow.db").exists()


def test_sync_says_why_the_studys_server_cannot_be_reached(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        record = new_study(tmp_path / "study", 1, tracking_uri=address)
        with pytest.raises(StudyError, match=f"{address} could not be updated: Connection refused"):
            sync(record.folder)


def test_ui_refuses_a_folder_with_no_study_and_a_port_it_cannot_have(tmp_path):
    with pytest.raises(InputError, match="no study"), ui(tmp_path):
        pass
    assert not list(tmp_path.iterdir())
    record = new_study(tmp_path / "study", 1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port, reason in ((taken.getsockname()[1], "in use"), (70000, "65535")):
            with pytest.raises(InputError, match=reason), ui(record.folder, port=port):
                pass


@pytest.mark.browser
def test_ui_opens_on_the_front_and_leaves_nothing_behind(tmp_path, empty_database):
    # The driver mirrors a study with such a URI to its own folder, so that is what `ui` must show.
    folder = new_study(tmp_path / "my study %41?#é", 16, hostile=True, tracking_uri="databricks").folder
    shutil.copy(empty_database, folder)
    with subprocess.Popen([*FAIRFRONT, "ui", str(folder)], stdout=subprocess.PIPE, text=True) as command:
        try:
            link = command.stdout.readline().strip()
            processes = psutil.Process(command.pid).children(recursive=True)
            sockets = [each for process in processes for each in process.net_connections()]
            assert {each.laddr for each in sockets} == {("127.0.0.1", urlsplit(link).port)}
            results, client = load(folder), MlflowClient(link.partition("/#")[0])
            assert_mirrors(client, results)
            browse(link, results, client)
        finally:
            command.send_signal(signal.SIGTERM)
    assert command.returncode == 143
    wait_for(lambda: all(map(has_ended, processes)), "the server's end")


def browse(link, results, client):
    address = link.partition("/#")[0]
    with visiting(address) as page:
        page.goto(link)
        page.wait_for_url("**searchFilter**")
        page.reload()
        check_charts(page, results)
        check_run(page, results, address)
        check_summary(page, results, client, address)
        assert page.evaluate("window.hacked") is None


def follow(page, address, link):
    """In this tab, where MLflow would open another and load itself again."""
    page.goto(f"{address}/{link.get_attribute('href').lstrip('/')}")


def check_charts(page, results):
    shown = {trial.number: trial for trial in [*results.front, results.baseline]}.values()
    assert len(shown) < len(results.usable)
    for position, metric in enumerate(["leakage", "gap"]):
        chart = page.locator(".js-plotly-plot").nth(position)
        expect(chart.locator(".scatterlayer .point")).to_have_count(len(shown), timeout=SERVER_MILLISECONDS)
        plotted = chart.evaluate("plot => plot.data[0].x.map((x, i) => [x, plot.data[0].y[i]])")
        assert sorted(plotted) == sorted([trial.dev[metric], trial.dev["accuracy"]] for trial in shown)

    best, chart = results.recommended, page.locator(".js-plotly-plot").first
    orange = chart.locator('.point[style*="fill: rgb(213, 94, 0)"]')
    name = page.get_by_role("link", name=f"trial {best.number} ·")

    def click_shows_details():
        box = orange.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=300)
        page.wait_for_timeout(500)
        return name.is_visible()

    # The charts move while the page settles.
    wait_for(click_shows_details, "the point's details")
    expect(page.get_by_text(str(best.dev["leakage"]))).to_be_visible()


def check_run(page, results, address):
    """From a point to its run, and from there back to the charts."""
    follow(page, address, page.get_by_role("link", name=f"trial {results.recommended.number} ·"))
    page.get_by_role("tab", name="Model metrics").click()
    sections = page.get_by_test_id("experiment-view-compare-runs-section-header")
    expect(sections.first).to_contain_text("Training curves", timeout=SERVER_MILLISECONDS)
    expect(sections.nth(1)).to_contain_text("attacker")
    page.get_by_role("tab", name="Overview").click()
    follow(page, address, page.get_by_role("link", name="Front among all trials"))
    points = page.locator(".js-plotly-plot").first.locator(".scatterlayer .point")
    expect(points).to_have_count(len(results.usable), timeout=SERVER_MILLISECONDS)


def check_summary(page, results, client, address):
    report = page.get_by_role("link", name="Report", exact=True).get_attribute("href")
    follow(page, address, page.get_by_role("link", name="Findings", exact=True))
    runs, best = trial_runs(client, results), results.recommended.number
    link = page.locator(f'table a[href*="{runs[best].info.run_id}"]')
    expect(link).to_have_text(str(best), timeout=SERVER_MILLISECONDS)
    follow(page, address, link)
    page.locator("code", has_text=f"{results.folder}' --trial {best} ").wait_for()
    page.goto(page.url.replace(runs[best].info.run_id, runs[7].info.run_id))
    page.get_by_text("This trial failed: " + " ".join(HOSTILE["failure"].split())).wait_for()

    page.goto(f"{address}/{report}")
    page.frame_locator("iframe").locator(".js-plotly-plot .point").first.wait_for()
    page.frame_locator("iframe").get_by_role("link", name="about the data").click()
    expect(page.frame_locator("iframe").locator("#data h2")).to_be_in_viewport()
