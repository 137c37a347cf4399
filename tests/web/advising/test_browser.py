"""An advisor's pages in Chromium."""

from tests.support.advising import AdvisorClient
from tests.support.lms import sqlite_only
from tests.support.panel import add_session_cookie
from tests.support.servers import serve_wsgi_app
from tests.web.panel.test_browser import MOODLE_VIEWPORT, PHONE_VIEWPORT, list_axe_violations


@sqlite_only
def test_every_page_passes_axe_and_fits_the_viewport_width(advising, app, browser):
    advising.statistics.save_nightly_run(ana="high", ben="medium")
    advising.biology.save_nightly_run(ana="medium")
    advising.add_referral("ana")
    advising.client.get_student_page("ana").submit_form("Take up").submit_form(
        "Save", {"kind": "met", "note": "A plan."}
    )
    student_path, client = f"students/{advising.art.get_learner_id('ana')}", AdvisorClient(advising.art, locale="es")
    visits = [(MOODLE_VIEWPORT, path) for path in ("", student_path, f"{student_path}/write")]
    visits += [(PHONE_VIEWPORT, path) for path in ("students", "term", student_path)]
    with serve_wsgi_app(app) as url, browser.new_context(base_url=url) as context:
        add_session_cookie(context, url)
        page = context.new_page()
        for viewport, path in visits:
            page.set_viewport_size(viewport)
            assert page.goto(client.home + path).ok
            assert list_axe_violations(page) == [], path
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], path
