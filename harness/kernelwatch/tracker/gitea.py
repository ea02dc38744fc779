"""Where Gitea's API differs from GitHub's."""

import logging
from functools import cached_property

from kernelwatch.tracker.api import StatusError
from kernelwatch.tracker.github import GitHubTracker, Json
from kernelwatch.tracker.issue import Issue

log = logging.getLogger(__name__)


class GiteaTracker(GitHubTracker):
    PAUSE = 0.0
    PAGE = {"limit": 50}

    @cached_property
    def _labels(self) -> list[int]:
        """They go by id, and must exist."""
        if not self._settings.labels:
            return []
        path = f"{self._path}/labels"
        ids = {each["name"]: each["id"] for each in self._api.listing(path, **self.PAGE)}
        for name in (each for each in self._settings.labels if each not in ids):
            try:
                ids[name] = self._write("POST", path, {"name": name, "color": "#ededed"})["id"]
            except StatusError as error:
                log.warning("The label %s cannot be made: %s", name, error.cause)
        return [ids[name] for name in self._settings.labels if name in ids]

    def _filter(self, login: str) -> dict[str, str | int]:
        return {"created_by": login, "type": "issues"}

    def _closing(self, issue: Issue) -> Json:
        return {"state": "closed"}
