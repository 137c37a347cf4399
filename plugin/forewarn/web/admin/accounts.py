"""Sign-in, passwords and admin accounts."""

import re

from flask import Blueprint, abort, g, redirect, render_template, request
from flask.typing import ResponseReturnValue
from wtforms import Form, PasswordField, StringField
from wtforms.validators import EqualTo, InputRequired

from forewarn.common.tokens import generate_token
from forewarn.errors import ForewarnError
from forewarn.services import admin_accounts
from forewarn.web.admin import helpers
from forewarn.web.admin.auth import allow_anonymous
from forewarn.web.admin.helpers import get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.context import get_database, get_settings

blueprint = Blueprint("accounts", __name__)

ADMIN_PATH_PATTERN = re.compile(r"/admin/[\w/-]*(\?[!-~]*)?", re.ASCII)


class SignInForm(Form):
    name = StringField("Name", [InputRequired()])
    password = PasswordField("Password", [InputRequired()])


class NewPasswordForm(Form):
    password = PasswordField(
        "New password",
        [InputRequired()],
        description=f"At least {admin_accounts.MIN_PASSWORD_LENGTH} characters. A few unrelated words make a good one.",
    )
    again = PasswordField("The same again", [InputRequired(), EqualTo("password", "The two passwords differ.")])


class ChangePasswordForm(NewPasswordForm):
    current = PasswordField("Current password", [InputRequired()])


@blueprint.route("/sign-in", methods=["GET", "POST"])
@allow_anonymous
def sign_in() -> ResponseReturnValue:
    form, status = SignInForm(get_form_data()), 200
    if validate_on_submit(form):
        with report_errors():
            try:
                g.cookie = admin_accounts.sign_in(get_database(), request.form["name"], request.form["password"])
            except admin_accounts.ThrottledError:
                status = 429
                raise
            if ADMIN_PATH_PATTERN.fullmatch(next_url := request.args.get("next", "")):
                return redirect(next_url, 303)
            return redirect_to("admin.start.checklist")
    return render_template("admin/sign_in.html", form=form), status


@blueprint.route("/welcome/<token>", methods=["GET", "POST"], endpoint="welcome")
@allow_anonymous
def accept_invitation(token: str) -> ResponseReturnValue:
    """GET does not consume the token, because mail scanners prefetch links."""
    admin = admin_accounts.find_invited_admin(get_database(), token) or abort(404, admin_accounts.EXPIRED_LINK_MESSAGE)
    form = NewPasswordForm(get_form_data())
    if validate_on_submit(form):
        with report_errors():
            g.cookie = admin_accounts.set_password_from_link(get_database(), token, request.form["password"])
            return redirect_to("admin.start.checklist")
    return render_template("admin/welcome.html", form=form, name=admin.name)


@blueprint.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    admin_accounts.sign_out(get_database(), g.cookie)
    g.cookie = generate_token()
    return redirect_to(".sign_in")


@blueprint.route("/password", methods=["GET", "POST"], endpoint="password")
def edit_password() -> ResponseReturnValue:
    form = ChangePasswordForm(get_form_data())
    if validate_on_submit(form):
        with report_errors():
            old_password, new_password = request.form["current"], request.form["password"]
            g.cookie = admin_accounts.change_password(get_database(), g.admin.name, old_password, new_password)
            return redirect_to(".admins", notice="Your password is changed, and your other sessions have ended.")
    return render_template("admin/password.html", form=form)


@blueprint.route("/admins", methods=["GET", "POST"], endpoint="admins")
def edit_admins() -> ResponseReturnValue:
    name, link = request.form.get("name", ""), None
    if request.method == "POST":
        with report_errors():
            issue_token = admin_accounts.reset_admin if "reset" in request.form else admin_accounts.add_admin
            token = issue_token(get_database(), _require_other_admin(name))
            link = admin_accounts.build_invitation_url(get_settings(), token, request.host_url)
    return render_template("admin/admins.html", admins=admin_accounts.list_admins(get_database()), link=link, name=name)


@helpers.register_action(blueprint, "/admins/remove", endpoint="remove", next_page=".admins")
def delete_admin_account() -> str:
    admin_accounts.remove_admin(get_database(), _require_other_admin(request.form["name"]))
    return f"{request.form['name']} is no longer an admin."


def _require_other_admin(name: str) -> str:
    if admin_accounts.normalize_admin_name(name) == g.admin.name:
        raise ForewarnError("That is your own account: only another admin can reset or remove it.")
    return name
