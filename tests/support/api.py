"""A client of the JSON API."""

from forewarn.common.api_access import API_RESOURCES

READ_ALL_OPTIONS = [option for resource in API_RESOURCES for option in ("--read", resource)]


class ApiClient:
    def __init__(self, app, forewarn, *options, name="crm"):
        """`options` are those of `forewarn token add`. The default covers the site."""
        self.token = forewarn("token", "add", name, *READ_ALL_OPTIONS, *(options or ["--site"])).stdout.strip()
        self.client, self.headers = app.test_client(), {"Authorization": f"Bearer {self.token}"}
        self.change_cursor = "0"

    def get(self, resource, **query):
        return self.client.get(f"/api/v1/{resource}", query_string=query, headers=self.headers)

    def get_page(self, resource, **query):
        response = self.get(resource, **query)
        assert response.status_code == 200, response.text
        return response.json

    def list_items(self, resource, **query):
        """Follow `next_cursor` to the last page."""
        page = self.get_page(resource, **query)
        has_more = page.get("has_more", page["next_cursor"])
        return page["items"] + (
            self.list_items(resource, **query | {"cursor": page["next_cursor"]}) if has_more else []
        )

    def get_levels(self, **query):
        return {item["learner"]: item["level"] for item in self.list_items("risks", **query)}

    def poll_changes(self, **query):
        """Return (learner, previous level, level) for each change since the previous call."""
        page = self.get_page("level-changes", cursor=self.change_cursor, **query)
        self.change_cursor = page["next_cursor"]
        return [(item["learner"], item["previous_level"], item["level"]) for item in page["items"]]


def get_error(response):
    assert response.mimetype == "application/json"
    return response.status_code, response.json["error"]["message"]
