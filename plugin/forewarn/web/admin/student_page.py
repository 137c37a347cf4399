"""Turns the student's own page on or off."""

from flask import Blueprint, Response, render_template, request

from forewarn.services.student_page.settings import is_student_page_enabled, set_student_page_enabled
from forewarn.web.admin.helpers import redirect_to
from forewarn.web.context import get_database

blueprint = Blueprint("student_page", __name__, url_prefix="/student-page")


@blueprint.route("", methods=["GET", "POST"], endpoint="setting")
def edit_student_page_setting() -> Response | str:
    if request.method == "POST":
        is_enabled = "enable" in request.form
        set_student_page_enabled(get_database(), is_enabled)
        return redirect_to(".setting", notice=f"The student page is {'on' if is_enabled else 'off'}.")
    return render_template("admin/own_page.html", is_enabled=is_student_page_enabled(get_database()))
