import re
from dataclasses import replace

import pytest

from radio_assets.report.figures import Series
from radio_assets.report.page import Finding, Report, Sample, render
from radio_assets.store.verdicts import Verdict
from radio_assets.study.files import BUILT_IN, load_study

HOSTILE = '<script>alert(1)</script><img src="x">'


def contrast(log10_p):
    return {"contrast": Verdict("contrast", log10_p, log10_p, log10_p < -6, False, 31_000, 0, 0, 0)}


@pytest.fixture(scope="module")
def report():
    study = load_study(BUILT_IN["demo"])
    samples = [Sample("Student", HOSTILE, HOSTILE)]
    findings = [
        Finding(0, 1, 400, None, 31_000, contrast(-0.2), "no evidence", samples),
        Finding(6, 1, 400, 0.9, 31_000, contrast(-30), "detected", samples),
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


def test_a_study_that_is_too_small_says_so(report):
    control, marked = report.findings
    marked = replace(marked, tests=contrast(-3), verdict="too small to decide")
    assert "this study is too small" in render(replace(report, findings=[control, marked]))
    assert "this study is too small" not in render(report)
