"""A running `mission web`, with its client."""

import httpx2

from tests.support.waiting import TIMEOUT_SECONDS


class WebClient(httpx2.Client):
    """`mission web`, and a client that has its token."""

    def __init__(self, project):
        self.project, self.process = project, project.spawn("web", "--port", 0)
        self.link = self.process.stdout.readline().split()[-1]
        self.url, _, self.token = self.link.partition("/?token=")
        super().__init__(base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=TIMEOUT_SECONDS)

    def anonymous(self, method, path, **options):
        """Send a request with no token, and no cookie from before."""
        return self.send(httpx2.Request(method, self.url + path, **options))

    def __exit__(self, *error):
        super().__exit__(*error)
        self.process.terminate()
        assert "Traceback" not in (said := self.process.communicate()[1]), said
