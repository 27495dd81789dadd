import html
import re
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import pytest
from matplotlib.figure import Figure

import treecourse as tc
from tests.audit import world
from tests.audit.world import ACTIONS, FEATURES, explainer, model, outcomes, people
from treecourse.report.audit_plots import PLOTS

MARKUP = '<img src=x><b id="b">$x^{$'
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def person(kind):
    return people()[outcomes(people(), 9) == kind].iloc[0]


@pytest.fixture(scope="module")
def audit():
    return explainer().audit(people(), ["side", "age"], baseline=explainer(0.9), sample=50)


@pytest.fixture(scope="module")
def marked_pages(tmp_path_factory):
    """Every page, with markup wherever a user's text can go."""
    folder = tmp_path_factory.mktemp("pages")
    specs = ACTIONS["features"] | {"late": {"change": "fixed"}}
    features = {name: spec | {"label": MARKUP, "unit": MARKUP} for name, spec in specs.items()}
    rules = [{"require": "pay >= 0", "label": MARKUP}]
    marked = tc.Explainer(model(), {"features": features, "rules": rules}, people()[FEATURES], 0)
    table = people().astype({"pay": object}).rename(columns={"side": MARKUP})
    table[MARKUP] = table[MARKUP].replace({"east": "</svg><script>", "west": "\u897f\x1b\ufffe"})
    table.iloc[0, 0] = MARKUP
    marked.audit(table, MARKUP, baseline=marked).save_html(folder / "audit.html", title=MARKUP)
    for kind in ("with_recourse", "without_recourse"):
        marked.report(person(kind), name=MARKUP).save_html(folder / f"{kind}.html")
    return sorted(folder.iterdir())


def assert_markup_is_text(page):
    assert not {"img", "script", "link", "iframe"} & set(page.tags)
    assert ("id", "b") not in page.attributes and page.text.count(MARKUP) > 3
    assert "\x1b" not in page.text and "svg" in page.tags


def test_the_report_says_the_finding_first_and_needs_nothing_else(audit, tmp_path):
    audit.save_html(tmp_path / "a.html")
    source = (tmp_path / "a.html").read_text()
    page = Page(source)
    assert f"<h1>{audit.finding}</h1>" in source and page.tags.count("svg") == len(PLOTS)
    assert source.index("<h1>") < source.index("<svg")
    for wanted in ("judgments", "may rise by at most 3", "a seeded sample of 50", "Baseline"):
        assert wanted in page.text
    assert explainer()._advisor.decision.fingerprint in page.text
    ids = [value for name, value in page.attributes if name == "id"]
    links = re.findall(r'(?:href="|src="|url\()([^")]*)', source)
    assert len(set(ids)) == len(ids) and {link.removeprefix("#") for link in links} <= set(ids)
    assert "http:" not in source and "https:" not in source


def test_the_report_is_the_same_from_json_and_under_any_style(audit, tmp_path):
    audit.save_json(tmp_path / "a.json")
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "black"}):
        again = tc.Audit.load(tmp_path / "a.json")._repr_html_()
        assert matplotlib.rcParams["font.size"] == 30
    assert again == audit._repr_html_() and again.startswith("<iframe sandbox")


def test_unknown_rows_show_as_a_range(monkeypatch):
    world.leave_undecided(monkeypatch, lambda rows: rows[:, 0] == 0)
    unsure = explainer().audit(people(), "side", decide_only=True)
    low, high = (unsure.summary[f"rejected_with_recourse{end}"] for end in ("", "_max"))
    assert f"<b>{low:.1%} to {high:.1%}</b>" in html.unescape(unsure._repr_html_())


def test_markup_in_labels_stays_text(marked_pages):
    for path in marked_pages:
        assert_markup_is_text(Page(path.read_text()))


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_in_a_browser(marked_pages, tmp_path):
    def browse(path, option):
        flags = ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        flags += ["--no-sandbox"]  # Chromium's own cannot start as root or in most containers
        command = [BROWSER, *flags, "--enable-logging=stderr", option, path.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)

    for path in marked_pages[:2]:
        done = browse(path, "--dump-dom")
        assert_markup_is_text(Page(done.stdout))
        assert ":CONSOLE" not in done.stderr  # where a broken plot or a refused load would show
    browse(marked_pages[0], f"--print-to-pdf={tmp_path / 'audit.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "audit.pdf").read_bytes())) <= 6


def test_plots_go_on_given_axes_or_to_a_file(audit, tmp_path):
    for name in PLOTS:
        axes = Figure().subplots()
        assert audit.plot(name, ax=axes) is axes.figure and axes.has_data()
    axes = audit.plot("curve", tmp_path / "curve.png").axes[0]
    [line] = [line for line in axes.lines if line.get_label() == "This model"]
    assert list(line.get_ydata()) == audit.curve.rejected_with_recourse.tolist()[:-1]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(tc.OptionError, match="Did you mean 'curve'"):
        audit.plot("curves")
    with pytest.raises(tc.OptionError, match="decide_only"):
        explainer().audit(people().head(9), decide_only=True).plot("effort")


def test_an_applicants_page_holds_their_reasons_plans_and_ranges():
    report = explainer().report(person("with_recourse"), name="A. N.")
    text = Page(html.unescape(report._repr_html_().split('srcdoc="')[1])).text
    assert "Decision for A. N." in text and len(report.reasons) and len(report.plans)
    for plan in report.plans:
        assert all(step in text for step in plan.steps)
        for low, high in plan.safe_ranges.values():
            assert (f"exactly {low:g}" if low == high else f"from {low:g} to {high:g}") in text
    assert all(f"{reason.label}: {reason.value}" in text for reason in report.reasons)


def test_the_waterfall_runs_from_one_score_to_the_other():
    row = person("without_recourse")
    report, ledger = explainer().report(row), explainer().contrast(row)
    for drawn, numbers in ((report, report.reasons), (ledger, ledger)):
        bars = drawn.plot(ax=Figure().subplots()).axes[0].patches
        assert bars[0].get_x() == pytest.approx(numbers.score + numbers.gap)
        assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(numbers.score)


def test_no_other_persons_value_is_on_the_page():
    reference = people()[FEATURES].assign(late=people().late + 0.123)
    report = tc.Explainer(model(), ACTIONS, reference, 0).report(person("with_recourse"))
    text = Page(html.unescape(report._repr_html_().split('srcdoc="')[1])).text
    assert not re.search(r"\d\.123\b", text + report.letter() + repr(report))


@pytest.mark.parametrize(
    ("kind", "wanted"), [("accepted", "accepts this"), ("without_recourse", "late: fixed")]
)
def test_pages_without_a_plan(kind, wanted):
    page = explainer().report(person(kind))._repr_html_()
    assert wanted in page and "Plan 1" not in page
