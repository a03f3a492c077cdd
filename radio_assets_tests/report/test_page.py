import re
from dataclasses import replace

import pytest

from radio_assets.report.figures import Series
from radio_assets.report.page import Finding, Report, Sample, render
from radio_assets.study.files import BUILT_IN, load_study

HOSTILE = '<script>alert(1)</script><img src="x">'


@pytest.fixture(scope="module")
def report():
    study = load_study(BUILT_IN["demo"])
    samples = [Sample("Student", HOSTILE, HOSTILE)]
    findings = [
        Finding(0, 1, 400, None, 31_000, {"contrast": -0.2, "count": -0.4}, False, samples),
        Finding(6, 1, 400, 0.9, 30_000, {"contrast": -30.0, "count": -4.0}, True, samples),
    ]
    series = [Series("contrast", each.delta, 1, [500, 900], [0, -1]) for each in findings]
    key = {"scheme": "greenlist", "gamma": 0.25, "key_id": "abc"}
    return Report(study, study.teacher, study.student, key, findings, series, [], True, [])


def test_the_page_stands_alone_and_a_models_text_stays_text(report):
    page = render(report)
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == [
        "data:image/png;"
    ] * 2
    assert "Yes: the student" in page and "No evidence in 31,000 tokens" in page


def test_a_flagged_control_withholds_the_answer(report):
    page = render(replace(report, trusted=False))
    assert "cannot say" in page and "Yes:" not in page
