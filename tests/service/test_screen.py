"""The officer's jobs, in one Chromium tab against one server, which wants a token."""

import json
import re

import pandas as pd
import pytest

import treecourse as tc
from tests.service.browser import CHROMIUM, browsing
from tests.service.conftest import FLAGS, serving
from treecourse.demo.files import write_demo_files
from treecourse.report.screen_text import plan_words

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")

TOKEN = "a-token-for-these-tests"
MARKUP = "<img src=x><b id=b>&amp;"
HELPED, KNOCKED_OUT, STUCK, MARKED, UNREADABLE = "P05086", "P05069", "P05125", MARKUP, "P05002"

# While `holding`, the real server's answers wait in `held` for the test to hand them over, even
# those whose request was aborted. `standIn` replaces the server.
NETWORK = """
const realFetch = fetch;
Object.assign(window, {holding: false, held: [], standIn: null});
window.fetch = async (url, init) => {
  if (standIn) return standIn();
  if (!holding) return realFetch(url, init);
  const entry = {signal: init.signal};
  held.push(entry);
  const response = await realFetch(url, {...init, signal: null});
  const text = await response.text();
  await new Promise((resolve) => (entry.resolve = resolve));
  return {ok: response.ok, status: response.status, headers: response.headers, text: () => text};
};
window.release = async (entries) => {
  await until(() => entries.every((entry) => entry.resolve), Infinity);
  for (const entry of entries) entry.resolve();
  await new Promise((nextTask) => setTimeout(nextTask));  // by when the page has handled them
};
"""


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    write_demo_files(folder)
    marked = {
        "actions.toml": ['"Share of card limits in use', '"Housing', '"EUR'],
        "policy.toml": ['"R01', '"Your housing situation'],
    }
    for name, starts in marked.items():
        text = (folder / name).read_text()
        for start in starts:
            text = text.replace(start, start + MARKUP, 1)
        (folder / name).write_text(text)
    table = pd.read_csv(folder / "applicants.csv", index_col="id").astype({"cards": object})
    table.loc[UNREADABLE, "cards"] = "many"
    table.loc[UNREADABLE, "housing"] = MARKUP
    table.loc[MARKED] = table.loc[HELPED]
    table.to_csv(folder / "applicants.csv")
    flags = FLAGS.replace("--offer-by cards", "--offer-by savings").split()
    with serving(folder, *flags, TREECOURSE_TOKEN=TOKEN) as running:
        running.client.headers["Authorization"] = f"Bearer {TOKEN}"
        running.rows = table.to_dict("index")
        yield running


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsing(tmp_path_factory.mktemp("browser")) as tab:
        tab.on_every_page(NETWORK)
        yield tab


@pytest.fixture
def tab(browser, lender, request):
    """Loading is dear, so the page is used again if the last test left it in order."""
    browser.resize(1100, 700)
    if not browser.run("window.isInOrder"):
        browser.open(lender.url)
        sign_in(browser, TOKEN)
    browser.run("window.isInOrder = false")
    browser.type("", "Find")
    browser.click("New applicant")
    settle(browser)
    failures = request.session.testsfailed
    yield browser
    assert not browser.complaints()
    if failures == request.session.testsfailed:
        browser.run("holding = false; held = []; standIn = null")
        browser.run("isInOrder = lasting.checked && !all('dialog').length")


def sign_in(tab, token):
    tab.type(token, "Token")
    tab.press("Enter")


def settle(tab):
    tab.until("!all('[aria-busy=true]').length")


def pick(tab, who):
    tab.type(who, "Find")
    tab.press("Enter")
    tab.until(f"all('#name')[0]?.textContent === {json.dumps(who)}")
    settle(tab)


def tab_to(tab, name):
    for _ in range(150):
        if tab.focus.startswith(name):
            return
        tab.press("Tab")
    pytest.fail(f"Tab does not reach {name}.")


def value_of(tab, name, key="value"):
    return tab.run(f"named({json.dumps(name)}).{key}")


def error_at(tab, name):
    return value_of(tab, name, "ariaDescribedByElements[0].textContent")


def shown_plans(tab):
    settle(tab)
    steps = "[...plan.querySelectorAll('.steps p')].map((p) => p.firstChild.data)"
    return tab.run(f"all('.plan').map((plan) => {steps})")


def ask(lender, route, who, **body):
    reply = lender.client.post(f"/v1/{route}", json={"applicant": lender.rows[who], **body})
    return reply.raise_for_status().json()


def plans_for(lender, who, limits=None, steady=True, **body):
    options = {"steady": steady, "limits": limits}
    plans = ask(lender, "alternatives", who, options=options, **body)["plans"]
    return [
        [step["text"].split(": ")[-1] for step in one["steps"]] for one in plans if one["steps"]
    ]


def standing(lender, who, **changes):
    points = ask(lender, "decision", who, changes=changes)["points"]
    return [f"The score is {points:.1f} points, against a cutoff of 500."]


def test_a_wrong_token_is_asked_for_again(browser, lender):
    browser.open(lender.url)
    sign_in(browser, "not-the-token")
    browser.until("all('#token-error')[0]?.textContent.includes('not accepted')")
    assert browser.focus == "Token" and not browser.texts("#picker")
    sign_in(browser, TOKEN)
    browser.until("all('#applicants button').length")


def test_the_table_is_paged_and_searched(tab, lender):
    ids = list(lender.rows)
    assert tab.texts("#applicants button") == ids[:6]
    tab.click("Next")
    settle(tab)
    assert tab.texts("#applicants button") == ids[6:12] and tab.focus.startswith("Next")
    tab.type("p0519", "Find")
    settle(tab)
    tab.click("Next")
    settle(tab)
    assert tab.texts("#applicants button") == ["P05196", "P05197", "P05198", "P05199"]
    assert value_of(tab, "Next", "ariaDisabled") == "true"
    tab.click("P05197")
    settle(tab)
    assert tab.texts("#decision .lead") == standing(lender, "P05197")
    tab.type("nobody", "Find")
    settle(tab)
    assert tab.texts("#found") == ["No id matches"]


def test_a_rejection_with_its_reasons_and_plans(tab, lender):
    pick(tab, HELPED)
    assert tab.texts("h1") == ["Rejected"]
    assert tab.texts("#decision .lead") == standing(lender, HELPED)
    reasons = ask(lender, "notice", HELPED)["reasons"]
    assert tab.texts("#reasons li") == [one["text"] + one["code"] for one in reasons]
    score, cutoff = tab.run("all('.gauge span').map((e) => e.getBoundingClientRect().x)")
    assert score < cutoff
    assert shown_plans(tab) == plans_for(lender, HELPED)
    assert tab.texts(".plan .tag")[0] == "the cheapest steady plan, proved"
    tab.click("Only plans that last")
    assert shown_plans(tab) == plans_for(lender, HELPED, steady=False) != plans_for(lender, HELPED)
    assert tab.texts(".plan .tag")[0] == "the cheapest plan, proved"


def test_marks_become_limits_and_can_be_undone(tab, lender):
    pick(tab, HELPED)
    seen = [shown_plans(tab)]

    def expect(limits):
        seen.append(shown_plans(tab))
        assert seen[-1] == plans_for(lender, HELPED, limits) != seen[-2]

    tab.click("Limit: Waiting")
    tab.type("3")
    expect({"[time]": {"max_months": 3}})
    tab.click("Undo: Waiting")
    expect(None)
    tab.click("Can't do this: Waiting")
    expect(held := {"[time]": {"max_months": 0}})
    assert "Wait" not in str(seen[-1])
    tab.click("Hard: Monthly debt")
    expect(held := held | {"debt_payments": {"weight": 3}})
    tab.type("1000", "Monthly debt payments: at least")
    expect(held := held | {"debt_payments": {"weight": 3, "min": 1000}})
    tab.click("Limit: Savings")
    tab.click("1000 to 5000")
    expect(held | {"savings": {"allowed": ["under 1000", "over 5000"]}})
    tab.type("lots", "Monthly debt payments: at least")
    assert not shown_plans(tab)
    assert error_at(tab, "Monthly debt payments: at least") == "The limit should be a valid number."
    pick(tab, STUCK)
    assert not tab.texts("#marks li")


def test_a_bound_never_widens_the_lenders_own(tab):
    pick(tab, HELPED)
    tab.click("Rule out or limit")
    tab.click("Credit cards: mark")
    tab.press("ArrowUp", "ArrowUp")
    tab.type("0", "Credit cards: at least")
    settle(tab)
    tab.click("Download the case")
    assert json.loads(tab.download().read_text())["plan"]["limits"] == {"cards": {"min": 1}}


def test_a_no_says_what_stands_in_the_way(tab, lender):
    pick(tab, STUCK)
    options = {"steady": True}
    why = ask(lender, "recourse", STUCK, options=options, include=["why_not"])["why_not"]
    assert tab.texts(".finding") == ["It is proved that no allowed steady plan exists."]
    assert tab.texts("#plans li") == [one["text"] for one in why["blocking"]] != []
    assert f"{why['best_points']:.1f} points" in tab.texts("#plans")[0]


def test_a_search_without_a_lasting_plan_offers_the_nearest_and_an_easier_one(tab, lender):
    pick(tab, HELPED)
    tab.click("Only plans that last")
    settle(tab)
    answer = ask(lender, "alternatives", HELPED, options={"steady": True}, k=1)
    nearest = answer["plans"][0] | {"words": plan_words(answer["plans"][0])}
    plan = nearest | {"status": "unknown", "steps": [], "most_durable": nearest}
    answer["plans"] = [plan | {"words": plan_words(plan)}]
    tab.run(f"standIn = () => Response.json({json.dumps(answer)})")
    tab.click("Only plans that last")
    assert shown_plans(tab) == plans_for(lender, HELPED, k=1)
    assert "none is ruled out" in tab.texts(".finding")[0]
    assert tab.texts(".plan h3")[0].startswith("The most durable plan")
    tab.run("standIn = null")
    tab.click("Look for plans that may not last")
    assert shown_plans(tab) == plans_for(lender, HELPED, steady=False)


def test_trying_values_plans_and_offers(tab, lender):
    pick(tab, HELPED)
    tab.click("Try it: Plan 2")
    settle(tab)
    assert tab.texts("h1") == ["Accepted"] and tab.texts("#trying") and not shown_plans(tab)
    tab.click("Reset all")
    tab.type("2050", "Monthly income")
    assert shown_plans(tab) == plans_for(lender, HELPED, changes={"income": 2050})
    assert value_of(tab, "Debt payments over") == "0.5"
    tab.click("Reset: Monthly income")
    settle(tab)
    assert tab.texts("#decision .lead") == standing(lender, HELPED) and not tab.texts("#trying")

    pick(tab, "P05074")
    assert tab.texts("#reasons li")[0].endswith("K2knock-out")
    offers = ask(lender, "offers", "P05074")["offers"]
    assert tab.texts(".offers li > :first-child") == [one["text"] for one in offers]
    tab.click(f"Try it: {offers[-1]['text']}")
    settle(tab)
    assert float(value_of(tab, "Amount requested")) == offers[-1]["amount"]
    assert tab.texts("h1") == ["Accepted"]


def test_typing_an_applicant_in(tab, lender):
    tab.click("New applicant")
    tab.type("12x")
    tab.type("900", "Monthly debt")
    tab.run("named('Housing').focus()")
    tab.press("r")
    tab.click("Decide")
    settle(tab)
    assert "Monthly income is '12x'" in error_at(tab, "Monthly income") and not tab.texts("h1")
    tab.type("1800", "Monthly income")
    settle(tab)
    typed = {"income": 1800, "debt_payments": 900, "housing": value_of(tab, "Housing")}
    lender.rows["typed"] = dict.fromkeys(lender.rows[HELPED].keys() - {"debt_ratio"}) | typed
    assert tab.texts("#decision .lead")[0].startswith(standing(lender, "typed")[0])
    assert typed["housing"] != "missing" and not error_at(tab, "Monthly income")
    assert not tab.texts("#trying")
    del lender.rows["typed"]


def test_an_unreadable_value_on_file_can_be_replaced(tab):
    pick(tab, UNREADABLE)
    assert MARKUP in error_at(tab, "Housing") and value_of(tab, "Housing") == MARKUP
    assert not tab.run("document.querySelector('img, #b')")
    tab.run("named('Housing').focus()")
    tab.press("r")
    settle(tab)
    assert "'many'" in error_at(tab, "Credit cards")
    tab.type("5", "Credit cards")
    settle(tab)
    assert tab.texts("h1") == ["Rejected"] and tab.texts("#trying")


def test_kept_plans_say_what_they_were_made_for(tab):
    pick(tab, HELPED)
    first = shown_plans(tab)[0]
    tab.click("Keep: Plan 1")
    tab.click("Can't do this: Share")
    second = shown_plans(tab)[0]
    tab.click("Keep: Plan 1")
    for place, steps in ((2, first), (3, second)):
        assert set(steps) < set(tab.texts(f"#kept td:nth-child({place})"))
    assert ["earlier input" in text for text in tab.texts("#kept thead th")] == [True, False]
    assert tab.texts("#kept td")[-1].endswith(": can't do this")
    tab.click("Remove: Kept 1")
    assert len(tab.texts("#kept thead th")) == 1 and tab.focus == "Kept plans"
    pick(tab, STUCK)
    assert not tab.texts("#kept")


def test_the_case_is_of_the_plan_shown(tab, lender):
    pick(tab, HELPED)
    tab.click("Hard: Monthly income")
    steps = shown_plans(tab)[1]
    tab.click("Case file: Plan 2")
    path = tab.download()
    options = {"steady": True, "limits": {"income": {"weight": 3}}}
    second = ask(lender, "alternatives", HELPED, options=options)["plans"][1]
    saved = json.loads(path.read_text())["plan"]
    assert saved["cost"] == second["cost"] and len(saved["steps"]) == len(steps)
    assert path.name == f"case {HELPED} plan 2.json" and tc.verify(path).ok
    tab.run(f"standIn = () => new Response({json.dumps(path.read_text())})")  # not plan 1's
    tab.click("Case file: Plan 1")
    tab.until("all('#trouble')[0]?.innerText.includes('No case was saved')")


def test_the_notice_shows_its_flags_and_prints_without_them(tab):
    def open_notice():
        tab.until("all('iframe.loaded').length")
        tab.run("window.printed = []; frames[0].print = () => printed.push(frames[0].document)")

    pick(tab, KNOCKED_OUT)
    tab.click("Notice")
    open_notice()
    assert "'lender', 'address', 'agency'" in tab.texts("#flags")[0]
    tab.run("holding = true")
    tab.type(MARKUP, "Lender")
    assert not tab.texts("iframe") and value_of(tab, "Print", "ariaDisabled") == "true"
    tab.until("held.length")
    tab.run("holding = false; release(held)")
    open_notice()
    tab.click("Print")
    [page] = tab.run("printed.map((page) => page.body.innerText)")
    assert MARKUP in page and KNOCKED_OUT in page and "(K2)" in page and "wants" not in page
    assert tab.run("getComputedStyle(printed[0].documentElement).fontSize") == "17px"
    tab.click("Close")
    assert tab.focus.startswith("Notice")

    tab.type("2", "Late payments")
    settle(tab)
    tab.click("Notice")
    open_notice()
    assert "tried values" in tab.texts("#flags")[0]
    tab.run("document.getElementById('print').click()")
    assert tab.run("printed.length") == 0
    tab.click("Print it all the same")
    tab.run("document.getElementById('print').click()")
    assert tab.run("printed.length") == 1


def test_late_answers_are_dropped(tab, lender):
    pick(tab, HELPED)
    tab.run("holding = true")
    tab.click("Download the case")
    tab.until("held.length === 1")
    tab.type("9000", "Monthly income")
    assert len(tab.texts(".answer[aria-busy=true]")) == 3 and tab.texts("#glance") == ["…"]
    for name in ("Notice", "Download", "Keep", "Try it", "Case file"):
        assert value_of(tab, name, "ariaDisabled") == "true"
    tab.click("Keep")
    tab.send("Emulation.setEmulatedMedia", media="print")
    on_paper = tab.texts("h1, .plan, .offers, #kept")
    tab.send("Emulation.setEmulatedMedia", media="")
    assert not on_paper
    tab.until("held.length === 4")
    tab.type("2100", "Monthly income")
    tab.until("held.length === 7")
    assert tab.run("held.map((one) => one.signal.aborted)") == [True] * 4 + [False] * 3
    tab.run("release(held.slice(4))")
    tab.run("release(held.slice(0, 4))")
    assert tab.texts("#decision .lead") == standing(lender, HELPED, income=2100)
    assert shown_plans(tab) == plans_for(lender, HELPED, changes={"income": 2100})
    assert not [one for one in tab.events if one["method"] == "Browser.downloadWillBegin"]
    tab.click(HELPED)
    assert not tab.texts("h1, .plan, .offers")  # another applicant starts from nothing


def test_a_busy_or_lost_server_is_said_plainly(tab, lender):
    pick(tab, HELPED)
    busy = {"error": {"message": "The server is busy.", "field": None}}
    tab.run(f"standIn = () => Response.json({json.dumps(busy)}, {{status: 503}})")
    tab.type("2100", "Monthly income")
    settle(tab)
    assert tab.texts("#trouble p") == ["The server is busy."] and not tab.texts("h1, .plan")
    tab.run("standIn = () => Promise.reject(new TypeError('Failed to fetch'))")
    tab.click("Try again")
    settle(tab)
    assert tab.texts("#trouble p") == ["The server cannot be reached."]
    tab.run("standIn = null")
    tab.click("Try again")
    assert shown_plans(tab) == plans_for(lender, HELPED, changes={"income": 2100})
    assert not tab.texts("#trouble")


def test_by_keyboard_alone(tab, lender):
    tab.open(lender.url)
    tab.until("all('dialog').length")
    tab.press(*TOKEN, "Enter")
    tab.until("all('#applicants button').length")
    tab_to(tab, "Find")
    tab.press(*"5086", "Enter")
    tab.until("all('.plan').length")
    tab_to(tab, "Can't do this: Share")
    tab.press("Enter")
    assert shown_plans(tab) == plans_for(lender, HELPED, {"card_use": "fixed"})
    assert tab.focus.startswith("Effort: Share")
    tab.run("holding = true")
    tab.press("Tab", "Enter")  # undo, and walk on while the plans are on their way
    tab_to(tab, "Hard: Monthly income")
    reached = tab.focus
    tab.run("holding = false; release(held)")
    assert shown_plans(tab) == plans_for(lender, HELPED) and tab.focus == reached
    tab_to(tab, "Monthly income (")
    tab.press("ArrowUp", "ArrowUp")
    settle(tab)
    assert tab.texts("#decision .lead") == standing(lender, HELPED, income=2370)
    assert tab.focus.startswith("Monthly income (")
    assert re.fullmatch(
        r"Rejected: [\d.]+ points, cutoff 500", tab.texts("#glance[role=status]")[0]
    )
    nodes = tab.send("Accessibility.getFullAXTree")["nodes"]
    roles = ("button", "textbox", "searchbox", "combobox", "checkbox", "slider")
    names = [one["name"]["value"] for one in nodes if one["role"]["value"] in roles]
    assert len(names) > 40 and all(names)


def test_on_a_phone_markup_stays_text_and_nothing_is_stored(tab, lender):
    tab.resize(340, 700)
    pick(tab, MARKED)
    tab.click("Keep: Plan 1")
    tab.click("Limit: Share")
    tab.type("2300", "Monthly income")
    settle(tab)
    tab.click("Keep: Plan 2")
    for part in ("#applicants", "#name", "#reasons", "#marks", "#plans", "#kept", "#fields"):
        assert MARKUP in tab.texts(part)[0], part
    assert not tab.run("document.querySelector('img, #b')")
    assert tab.run("document.documentElement.scrollWidth") == 340
    tab.click("Notice")
    tab.until("all('iframe.loaded').length")
    assert tab.run("all('dialog').map((e) => e.scrollWidth - e.clientWidth)") == [0]
    stored = "[localStorage.length, sessionStorage.length, document.cookie, history.state]"
    assert tab.run(stored) == [0, 0, "", None] and tab.run("location.href") == lender.url
    loaded = tab.run("performance.getEntriesByType('resource').map((one) => one.name)")
    assert all(url.startswith(lender.url) and "?" not in url for url in loaded)
