"""The console's files and the figures for its charts, with no browser."""

import re
from datetime import datetime, timedelta

import pytest


def test_the_page_is_checked_each_time_and_its_files_are_kept(http):
    page = http.get("/")
    assert (page.headers["cache-control"], page.headers["content-encoding"]) == ("no-cache", "gzip")
    assert http.get("/", headers={"if-none-match": page.headers["etag"]}).status_code == 304
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    for address in re.findall(r'"(?:\./)?(console/[^"]+)"', page.text):
        assert "immutable" in http.get(f"/{address}").raise_for_status().headers["cache-control"]
    assert http.get("/console/another-edition/main.js").headers["cache-control"] == "no-cache"


@pytest.mark.parametrize("accepted", ["identity", "gzip;q=0, br"])
def test_a_client_without_gzip_gets_plain_text(http, accepted):
    page = http.get("/", headers={"accept-encoding": accepted})
    assert "content-encoding" not in page.headers and page.text.startswith("<!doctype html>")


@pytest.mark.parametrize("name", ["missing.js", "..%2F__init__.py", "vendor"])
def test_nothing_else_is_served(http, name):
    assert http.get(f"/console/any/{name}").status_code == 404


def test_the_charts_figures_agree_with_the_runs(http, new_agent):
    agent, other = new_agent().id, new_agent().id
    for owner, text in [(agent, "one"), (agent, "SLEEP 0.05"), (agent, "SLEEP 0.1"), (agent, "FAIL 400"), (other, "x")]:
        http.post(f"/v1/agents/{owner}/messages", json={"input": text})
    runs = http.get("/v1/runs/", params={"agent_id": agent, "order": "asc"}).json()
    start = datetime.fromisoformat(runs[0]["created_at"]) - timedelta(hours=1)
    query = {"agent_id": agent, "start_date": start.isoformat(), "count": 3}
    before, during, after = http.get("/v1/runs/stats", params=query).json()
    assert (before["runs"], before["p50_ms"], after["runs"], during["runs"], during["failed"]) == (0, None, 0, 4, 1)
    times = sorted(run["total_duration_ns"] / 1e6 for run in runs if run["status"] == "completed")
    assert [during["p50_ms"], during["p95_ms"]] == pytest.approx(times[1:], abs=2)
    for kind in ("prompt_tokens", "completion_tokens"):
        assert during[kind] == sum(run["usage"][kind] for run in runs) > 0
    assert http.get("/v1/runs/stats", params={"agent_id": other}).json()[-1]["runs"] == 1


@pytest.mark.parametrize(
    "query", [{"interval": 0}, {"count": 361}, {"start_date": "soon"}, {"start_date": "9999-12-31"}]
)
def test_a_bad_period_is_refused(http, query):
    response = http.get("/v1/runs/stats", params=query)
    assert response.status_code == 422 and next(iter(query)) in response.json()["detail"]
