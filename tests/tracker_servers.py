"""Loopback servers that answer as the trackers' documentation says, from a list of posts."""

import json
import re
import threading
from base64 import b64encode
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

TOKEN = "s3cret-Token_0123456789"
EMAIL = "ada@example.org"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object

    def get(self, name, default=None):
        return self.query.get(name, [default])[0]


class Answer(NamedTuple):
    """A status of 0 drops the connection. Bytes are sent as they are."""

    data: object
    status: int = 200
    headers: dict | None = None


def utc(moment):
    return moment and f"{moment.isoformat()}Z"


def parse_time(text):
    return text and datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(self.rfile.read(size)) if size else None
        request = Request(self.command, url.path, parse_qs(url.query), headers, body)
        data, status, extra = self.server.tracker.handle(request)
        if status == 0:
            return
        content = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response_only(status)
        usual = {"Content-Type": "application/json", "Date": self.date_time_string()}
        for name, value in (usual | {"Content-Length": len(content)} | (extra or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass


class Server:
    """`before_page[n]` runs before the nth page of posts is served, and may answer instead."""

    page_size = 10  # the site's cap, below what the client asks for
    prefix = ""  # of the ids

    def __init__(self, posts=()):
        self.posts, self.updated, self.clock = {}, {}, datetime(2024, 3, 1)
        for post in posts:
            self.put(post)
        self.requests, self.served, self.pages, self.before_page = [], [], 0, {}
        self.token, self.private = TOKEN, False
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.tracker = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def put(self, post):
        self.clock += timedelta(hours=1)
        self.posts[post.id], self.updated[post.id] = post, self.clock

    def edit(self, post_id, **changes):
        self.put(replace(self.posts[post_id], **changes))

    def handle(self, request):
        self.requests.append(request)
        return self.route(request)

    def route(self, request):
        return Answer({}, 404)

    def interruption(self):
        self.pages += 1
        return self.before_page.pop(self.pages, lambda: None)()

    def page(self, since, order, start, size, request):
        """(the posts, how many match)"""
        ids = [key for key in self.posts if not since or self.updated[key] >= since]
        if order == "id":
            ids.sort(key=int)
        else:
            ids.sort(key=lambda key: (self.updated[key], int(key)), reverse=order == "desc")
        chosen = ids[start : start + min(int(size), self.page_size)]
        self.served += chosen
        return [self.record(self.posts[key], request) for key in chosen], len(ids)

    def numbered_page(self, request, since, order, size):
        number, size = int(request.get("page", 1)), min(int(size), self.page_size)
        records, total = self.page(since, order, (number - 1) * size, size, request)
        pages = {"prev": number - 1} if number > 1 else {}
        if number * size < total:
            pages["next"] = number + 1
        links = [
            f"<{self.link_host}{request.path}?{urlencode(request.query | {'page': n}, True)}>; "
            f'rel="{name}"'
            for name, n in pages.items()
        ]
        return Answer(records, 200, {"Link": ", ".join(links), "X-Total": total})

    @property
    def link_host(self):
        return vars(self).get("other_host", self.url)


class GitHubServer(Server):
    """GitHub Enterprise Server, whose API is under /api/v3."""

    environment = (("GITHUB_TOKEN", TOKEN),)
    path = "/acme/app/issues?q=is%3Aopen"
    rest, graphql = "/api/v3", "/api/graphql"

    def __init__(self, posts=()):
        self.pulls, self.comments, self.marks, self.login = set(), [], {}, None
        super().__init__(posts)

    def record(self, post, request=None):
        record = {
            "id": 9000 + int(post.id),
            "number": int(post.id),
            "title": post.title,
            "body": post.body or None,
            "user": {"login": post.author, "id": 1} if post.author else None,
            "labels": [{"id": 1, "name": name} for name in post.labels],
            "state": "closed" if post.closed else "open",
            "state_reason": post.resolution or None,
            "created_at": utc(post.date),
            "updated_at": utc(self.updated[post.id]),
            "closed_at": utc(post.closed),
            "html_url": f"{self.url}/acme/app/issues/{post.id}",
            "repository_url": f"{self.url}{self.rest}/repos/acme/app",
        }
        return record | {"pull_request": {"url": "x"}} if post.id in self.pulls else record

    def route(self, request):
        issues = f"{self.rest}/repos/acme/app/issues"
        if request.path == issues and (answer := self.interruption()):
            return answer
        given, sign = request.headers.get("authorization"), {"X-GitHub-Request-Id": "1"}
        if given not in (None, f"Bearer {self.token}"):
            return Answer({"message": "Bad credentials"}, 401, sign)
        if request.path == self.graphql and given:
            return self.links(**request.body["variables"])
        if request.path == f"{self.rest}/user":
            refusal = Answer({"message": "Resource not accessible by integration"}, 403)
            return Answer({"login": self.login}) if self.login else refusal
        if not request.path.startswith(issues) or (self.private and not given):
            return Answer({"message": "Not Found"}, 404, sign)
        if request.path != issues:
            return self.thread(request, *request.path.removeprefix(f"{issues}/").split("/"))
        if request.get("state") != "all":
            return Answer({"message": "These tests need the closed issues too"}, 422)
        order = request.get("direction", "desc") if request.get("sort") == "updated" else "id"
        since = parse_time(request.get("since"))
        return self.numbered_page(request, since, order, request.get("per_page", 30))

    def links(self, owner, name, since, after):
        def issue(reference):
            project, _, number = reference.rpartition("#")
            return {"number": int(number), "repository": {"nameWithOwner": project or "Acme/app"}}

        since, start = parse_time(since), int(after or 0)
        ids = [key for key in self.posts if not since or self.updated[key] >= since]
        nodes = [
            issue(key)
            | {"duplicateOf": next(map(issue, self.posts[key].duplicate_of), None)}
            | {
                "timelineItems": {
                    "nodes": [
                        {"__typename": f"{kind}AsDuplicateEvent", "canonical": issue(other)}
                        for kind, other in self.marks.get(key, ())
                    ]
                }
            }
            for key in ids[start : start + self.page_size]
            if key not in self.pulls
        ]
        end = start + self.page_size
        paging = {"hasNextPage": end < len(ids), "endCursor": str(end)}
        return Answer({"data": {"repository": {"issues": {"pageInfo": paging, "nodes": nodes}}}})

    def thread(self, request, number, part=None, name=None):
        if request.method == "PATCH" and number == "comments":
            self.comments[int(part)]["body"] = request.body["body"]
            return Answer(self.comments[int(part)])
        if number not in self.posts:
            return Answer({"message": "This issue was deleted"}, 410)
        labels = self.posts[number].labels
        match request.method, part:
            case "GET", None:
                return Answer(self.record(self.posts[number]))
            case "GET", "comments":
                found, page = self.comments_on(number), int(request.get("page", 1))
                link = f'<{self.url}{request.path}?page={page + 1}>; rel="next"'
                headers = {"Link": link} if page * 2 < len(found) else {}
                return Answer(found[page * 2 - 2 : page * 2], 200, headers)
            case "POST", "comments":
                login = self.login or "github-actions[bot]"
                return Answer(self.add_comment(number, request.body["body"], login), 201)
            case "POST", "labels":
                self.edit(number, labels=(*labels, *request.body["labels"]))
                return Answer([])
            case "DELETE", "labels":
                self.edit(number, labels=tuple(n for n in labels if n.replace(" ", "%20") != name))
                return Answer([])
        return Answer({"message": "Not Found"}, 404)

    def add_comment(self, number, body, login):
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        self.comments.append({"id": len(self.comments), "on": number, "body": body, "user": user})
        return self.comments[-1]

    def comments_on(self, number):
        return [comment for comment in self.comments if comment["on"] == number]


class GitLabServer(Server):
    environment = (("GITLAB_TOKEN", TOKEN),)
    path = "/acme/tools/app/-/issues/?sort=created_date"

    def record(self, post, request):
        api = f"{self.url}/api/v4/projects/7/issues"
        visible = post.duplicate_of and "private-token" in request.headers
        original = f"{api}/{post.duplicate_of[0]}" if visible else None
        return {
            "id": 9000 + int(post.id),
            "iid": int(post.id),
            "project_id": 7,
            "title": post.title,
            "description": post.body or None,
            "state": "closed" if post.closed else "opened",
            "created_at": utc(post.date),
            "updated_at": utc(self.updated[post.id]),
            "closed_at": utc(post.closed),
            "labels": list(post.labels),
            "author": {"id": 1, "username": post.author},
            "web_url": f"{self.url}/acme/tools/app/-/issues/{post.id}",
            "_links": {"self": f"{api}/{post.id}", "closed_as_duplicate_of": original},
        }

    def route(self, request):
        if not request.path.startswith("/api/v4/"):
            return Answer(b"<html>Sign in</html>", 404, {"Content-Type": "text/html"})
        if answer := self.interruption():
            return answer
        given = request.headers.get("private-token")
        if given not in (None, self.token):
            return Answer({"error": "invalid_token", "error_description": "Token is expired."}, 401)
        known = re.fullmatch(r"/api/v4/projects/(7|acme%2Ftools%2Fapp)/issues", request.path)
        if not known or (self.private and not given):
            return Answer({"message": "404 Project Not Found"}, 404)
        order = request.get("sort", "desc") if request.get("order_by") == "updated_at" else "id"
        since = parse_time(request.get("updated_after"))
        return self.numbered_page(request, since, order, request.get("per_page", 20))


class _JiraServer(Server):
    prefix = "APP-"
    zone = timezone(timedelta(hours=-7))  # the user's, in which JQL's times are read

    def time(self, moment):
        local = moment and moment.replace(tzinfo=UTC).astimezone(self.zone)
        return local and local.strftime("%Y-%m-%dT%H:%M:%S.000%z")

    def record(self, post, request):
        kind = {"name": "Duplicate", "inward": "is duplicated by", "outward": "duplicates"}
        inward = [other.id for other in self.posts.values() if post.id in other.duplicate_of]
        links = [{"type": kind, "outwardIssue": {"key": f"APP-{n}"}} for n in post.duplicate_of]
        links += [{"type": kind, "inwardIssue": {"key": f"APP-{n}"}} for n in inward]
        fields = {
            "summary": post.title,
            "description": self.text(post.body) if post.body else None,
            "created": self.time(post.date),
            "updated": self.time(self.updated[post.id]),
            "resolutiondate": self.time(post.closed),
            "reporter": {"displayName": post.author},
            "status": {"name": "Done" if post.closed else "To Do"},
            "resolution": {"name": post.resolution} if post.resolution else None,
            "components": [{"name": post.component}] if post.component else [],
            "labels": list(post.labels),
            "issuelinks": links,
        }
        asked = {name: fields[name] for name in request.get("fields", "").split(",") if name}
        return {"id": str(9000 + int(post.id)), "key": f"APP-{post.id}", "fields": asked}

    def search(self, request, start):
        query = r'project = "APP"(?: AND updated >= "(.{16})")? ORDER BY updated (ASC|DESC).*'
        since, order = re.fullmatch(query, request.get("jql")).groups()
        since = since and parse_time(self.zone_of(since).isoformat())
        return self.page(since, order.lower(), start, request.get("maxResults", 50), request)

    def zone_of(self, text):
        return datetime.fromisoformat(text).replace(tzinfo=self.zone)


class JiraCloudServer(_JiraServer):
    environment = (("JIRA_API_TOKEN", TOKEN), ("JIRA_EMAIL", EMAIL))
    path = "/jira/software/c/projects/APP/boards/1"
    token_age = 0  # raising it makes the page tokens that were given out expire

    def text(self, body):
        paragraph = {"type": "paragraph", "content": [{"type": "text", "text": body}]}
        return {"type": "doc", "version": 1, "content": [paragraph]}

    def route(self, request):
        if request.path == "/rest/api/3/search/jql" and (answer := self.interruption()):
            return answer
        given = request.headers.get("authorization")
        signed_in = given == "Basic " + b64encode(f"{EMAIL}:{self.token}".encode()).decode()
        if request.path == "/rest/api/3/myself":
            return Answer({"timeZone": "America/Phoenix"}) if signed_in else Answer({}, 401)
        if request.path != "/rest/api/3/search/jql":
            return Answer({"errorMessages": ["The requested API has been removed."]}, 410)
        if not signed_in and (given or self.private):
            reason = {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"} if given else {}
            return Answer({"issues": [], "isLast": True}, 200, reason)
        age, start = map(int, request.get("nextPageToken", f"{self.token_age}:0").split(":"))
        if age != self.token_age:
            return Answer({"errorMessages": ["The next page token is invalid or expired."]}, 400)
        issues, total = self.search(request, start)
        end = start + len(issues)
        more = {"nextPageToken": f"{age}:{end}"} if end < total else {}
        return Answer({"issues": issues, "isLast": not more} | more)


class JiraDataCenterServer(_JiraServer):
    environment = JiraCloudServer.environment  # the address in JIRA_EMAIL must do no harm
    path = "/tools/jira/projects/APP/issues/APP-3?filter=allopenissues"

    def text(self, body):
        return body

    def route(self, request):
        path = request.path.removeprefix("/tools/jira/rest/api/2")
        if path not in ("/search", "/myself"):
            return Answer(b"<html>Not found</html>", 404, {"Content-Type": "text/html"})
        if path == "/search" and (answer := self.interruption()):
            return answer
        given = request.headers.get("authorization")
        if given not in (None, f"Bearer {self.token}"):
            return Answer({}, 401)
        if path == "/myself":
            return Answer({"timeZone": "America/Phoenix"})
        if self.private and not given:
            return Answer({"errorMessages": ["'APP' does not exist for the field 'project'."]}, 400)
        start = int(request.get("startAt", 0))
        issues, total = self.search(request, start)
        return Answer({"startAt": start, "total": total, "issues": issues})


class BugzillaServer(Server):
    """Stock 5.0 by default. Mozilla's variant, with a date as its version, differs."""

    environment = (("BUGZILLA_API_KEY", TOKEN),)
    path = "/bugs/buglist.cgi?product=My%20App&resolution=---"
    version, withheld = "5.0.6", ()

    def record(self, post, request):
        record = {
            "id": int(post.id),
            "summary": post.title,
            "creation_time": utc(post.date),
            "last_change_time": utc(self.updated[post.id]),
            "creator": post.author,
            "status": post.status or ("RESOLVED" if post.closed else "NEW"),
            "resolution": post.resolution,
            "is_open": not post.closed,
            "cf_last_resolved": utc(post.closed),
            "component": post.component,
            "keywords": list(post.labels),
            "dupe_of": int(post.duplicate_of[0]) if post.duplicate_of else None,
        }
        if not self.version.startswith("5"):
            record["description"] = post.body
        return {
            key: record[key] for key in request.get("include_fields").split(",") if key in record
        }

    def route(self, request):
        path = request.path.removeprefix("/bugs/rest")
        if path == "/version":
            return Answer({"version": self.version})
        order = "desc" if request.get("order") == "changeddate DESC" else "id"
        if path == "/bug" and order == "id" and (answer := self.interruption()):
            return answer
        stock = self.version.startswith("5")
        key = (
            request.get("Bugzilla_api_key") if stock else request.headers.get("x-bugzilla-api-key")
        )
        if key not in (None, self.token):
            return Answer({"error": True, "code": 306, "message": f"Invalid API key {key}."}, 401)
        if found := re.fullmatch(r"/bug/(\d+)/comment", path):
            ids = [found[1], *request.query.get("ids", ())]
            if set(ids) & set(self.withheld):
                return Answer({"error": True, "code": 102, "message": "Not authorized."}, 401)
            later = {"count": 1, "text": "Me too"}
            first = {n: {"count": 0, "text": self.posts[n].body} for n in ids}
            return Answer({"bugs": {n: {"comments": [first[n], later]} for n in ids}})
        if path != "/bug":
            return Answer({"error": True, "code": 32614, "message": "No such resource."}, 404)
        if request.get("product") != "My App" or (self.private and not key):
            return Answer({"bugs": []})
        since, start = parse_time(request.get("last_change_time")), int(request.get("offset", 0))
        return Answer({"bugs": self.page(since, order, start, request.get("limit"), request)[0]})


SERVERS = [GitHubServer, GitLabServer, JiraCloudServer, JiraDataCenterServer, BugzillaServer]
