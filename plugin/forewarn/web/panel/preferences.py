"""Settings pages: personal preferences, message templates, and assistants' section limits."""

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.common.i18n import LANGUAGES, resolve_language
from forewarn.services.outreach import mailer, team, templates
from forewarn.web import context, i18n
from forewarn.web.i18n import gettext as _
from forewarn.web.panel.context import PanelContext, require_panel_context
from forewarn.web.panel.forms import PreferencesForm, TemplateForm, get_clean_form_data

blueprint = Blueprint("preferences", __name__, url_prefix="/settings")

MAX_EXPORTS_SHOWN = 20


@blueprint.route("", methods=["GET", "POST"], endpoint="own")
@require_panel_context
def edit_preferences(panel: PanelContext) -> ResponseReturnValue:
    member = panel.staff_context.staff_member
    stored = member.preferences
    form = PreferencesForm(get_clean_form_data(), capacity=stored.capacity, reply_to=member.email, digest=stored.digest)
    if request.method == "POST" and form.validate():
        # The email from the LMS is not stored as an override, so that later changes in the LMS take effect.
        reply_to = "" if form.reply_to.data == member.viewer.email else form.reply_to.data or ""
        team.save_preferences(panel, member.viewer.key, **form.data | {"reply_to": reply_to})
        return redirect(url_for(".own", done="saved"), 303)
    has_mail_server = mailer.can_send_mail(context.get_app_context().settings)
    page = render_template("panel/preferences.html", form=form, has_mail_server=has_mail_server)
    return page, 422 if form.errors else 200


@blueprint.route("/templates", methods=["GET", "POST"], endpoint="templates")
@require_panel_context
def edit_message_templates(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    action = request.form.get("action")
    language = resolve_language(request.args.get("language") or i18n.get_current_language())
    topic = request.args["topic"] if request.args.get("topic") in templates.TEMPLATE_TOPICS else "silence"
    form = TemplateForm(get_clean_form_data(), templates.load_panel_templates(panel, language)[topic])
    if action == "reset" or (action and form.validate() and action == "save"):
        template = None if action == "reset" else templates.MessageTemplate(**form.tracker.merged_values)
        templates.save_template(panel, topic, language, template)
        return redirect(url_for(".templates", topic=topic, language=language, done="saved"), 303)
    sample = (_("Alex Rivera"), panel.staff_context.course.name, panel.staff_context.staff_member.name, _("Quiz 2"))
    preview = form.message_template.fill_placeholders(dict(zip(templates.PLACEHOLDERS, sample, strict=True)))
    choices = {"languages": LANGUAGES, "placeholders": templates.PLACEHOLDERS, "topic": topic}
    page = render_template("panel/templates.html", form=form, message_language=language, preview=preview, **choices)
    return page, 422 if form.errors else 200


@blueprint.get("/team", endpoint="team")
@require_panel_context
def show_team(panel: PanelContext) -> str:
    panel.require_instructor()
    return render_template("panel/team.html", exports=team.find_list_exports(panel, MAX_EXPORTS_SHOWN))


@blueprint.post("/team", endpoint="limit")
@require_panel_context
def update_assistant_sections(panel: PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    assistant = panel.staff_members.get(request.form.get("assistant", ""))
    if not assistant or assistant.is_instructor or panel.staff_context.staff_member.is_section_limited:
        abort(403, _("Only an instructor of the whole class can limit an assistant."))
    sections = [name for name in panel.staff_context.sections if name in request.form.getlist("section")]
    team.save_preferences(panel, assistant.viewer.key, limited_to=sections or None)
    return redirect(url_for(".team", done="saved"), 303)
