"""A stand-in for Business Central's OData service on loopback, with its own token endpoint.

It pages, and refuses what the real one is documented to refuse. `faults` makes the next requests for rows fail.
"""

import json
import operator
import re
import threading
import uuid
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from tests.support import erp
from tests.support.issuer import CLIENT, SECRET, TENANT

COMPANY = "Tom's & Søn / #1"
SCOPE = "https://api.businesscentral.dynamics.com/.default"
_SERVICE = f"/v2.0/{TENANT}/Production/ODataV4"
_BLANKS = {"Int32": 0, "Int64": 0, "Decimal": Decimal(0), "Date": date.min, "Boolean": False}
_TOKEN = re.compile(r"\s*('(?:[^']|'')*'|[(),]|[^\s(),']+)")


def field_name(caption):
    return re.sub(r"\W+", "_", caption).strip("_")


@dataclass
class Request:
    path: str
    options: dict
    headers: dict
    length: int


class ODataServer:
    def __init__(self, page_rows=20_000):
        self.page_rows, self.pages, self.computed = page_rows, {}, set()
        self.faults = []
        """For each coming request: None, a status, (status, headers), "drop", "cut", "cut quietly" or "expire"."""
        self.requests, self.metadata_requests, self.tokens_given, self.token_faults = [], 0, 0, []
        self.token_sec, self.tokens, self.link_root, self.most_at_once = 3600, set(), None, 0
        self.on_request = lambda: None
        self._links, self._at_once, self._lock = {}, 0, threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.service = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def connection(self):
        """As replen.toml has it."""
        credentials = {"tenant": TENANT, "client_id": CLIENT, "client_secret": SECRET}
        return {"url": self.root + _SERVICE, "company": COMPANY, "authority": self.root} | credentials

    def publish(self, name, types, rows=()):
        """`types` are by field, without "Edm.". Returns the list of rows, which may be changed."""
        self.pages[name] = types, list(rows)
        return self.pages[name][1]

    def publish_standard(self, name, table, rows=(), without=()):
        """One of `erp.FIELDS`, with rows as `Erp.add` takes them."""
        edm = {erp.NUMBER: "Int32", erp.DECIMAL: "Decimal", erp.DATE: "Date", erp.FLAG: "Boolean"}
        shown = {caption: kind for caption, kind in erp.FIELDS[table].items() if caption not in without}
        types = {field_name(c): "String" if isinstance(k, dict) else edm.get(k, "String") for c, k in shown.items()}
        return self.publish(name, types, ({field_name(c): v for c, v in erp.captioned(table, r).items()} for r in rows))

    def metadata(self):
        def entity(name, types):
            fields = "".join(f'<Property Name="{field}" Type="Edm.{kind}"/>' for field, kind in types.items())
            return f'<EntityType Name="{name}">{fields}<NavigationProperty Name="Link" Type="NAV.X"/></EntityType>'

        entities = "".join(entity(name, types) for name, (types, _) in self.pages.items())
        sets = "".join(f'<EntitySet Name="{name}" EntityType="NAV.{name}"/>' for name in self.pages)
        return (
            '<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx"><edmx:DataServices>'
            f'<Schema Namespace="NAV" xmlns="http://docs.oasis-open.org/odata/ns/edm">{entities}'
            f'<EntityContainer Name="NAV">{sets}</EntityContainer></Schema></edmx:DataServices></edmx:Edmx>'
        )

    def page(self, name, path, options, prefer):
        types, rows = self.pages[name]
        if unknown := options.keys() - {"$select", "$filter", "$orderby", "$top", "$skiptoken"}:
            raise ValueError(f"{unknown} is not supported")
        fields = options["$select"].split(",") if "$select" in options else list(types)
        if unknown := set(fields) - types.keys():
            raise ValueError(f"Could not find a property named '{min(unknown)}'")
        rows = [{f: _value(row.get(f), kind) for f, kind in types.items()} for row in rows]
        if "$filter" in options:
            rows = list(filter(_Filter(options["$filter"], types, self.computed).whole(), rows))
        if "$orderby" in options:
            field, _, direction = options["$orderby"].partition(" ")
            rows.sort(key=operator.itemgetter(field), reverse=direction == "desc")
        rows = rows[: int(options.get("$top", len(rows)))]
        start = self._links[options["$skiptoken"]] if "$skiptoken" in options else 0
        end = start + min(self.page_rows, int(prefer.partition("=")[2] or self.page_rows))
        objects = (
            ",".join(['"@odata.etag":"W/1"', *(f'"{f}":{_json(r[f])}' for f in fields)]) for r in rows[start:end]
        )
        body = '{"@odata.context":"x","value":[' + ",\n".join(f"{{{each}}}" for each in objects) + "]"
        if end < len(rows):
            self._links[token := f"'a&b+{uuid.uuid4()}%'"] = end
            link = f"{self.link_root or self.root}{path}?{urlencode(options | {'$skiptoken': token}, quote_via=quote)}"
            body += f',"@odata.nextLink":"{link}"'
        return body + "}"


def _value(value, kind):
    return _BLANKS.get(kind, "") if value is None else Decimal(str(value)) if kind == "Decimal" else value


def _json(value):
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, default=str)


class _Filter:
    """Each step gives a test of a row, and the fields that it looks at."""

    def __init__(self, text, types, computed):
        self.words, self.types, self.computed = _TOKEN.findall(text), types, computed

    def whole(self):
        test, _ = self.joined("or")
        if self.words:
            raise ValueError(f"Syntax error at {self.words[0]}")
        return test

    def take(self, word):
        return self.words[:1] == [word] and self.words.pop(0)

    def joined(self, word):
        step = self.term if word == "and" else lambda: self.joined("and")
        parts = [step()]
        while self.take(word):
            parts.append(step())
        fields, combine = set().union(*(each for _, each in parts)), any if word == "or" else all
        if word == "or" and len(parts) > 1 and len(fields) > 1:
            raise NotImplementedError("The 'OR' operator is not supported on distinct fields on an OData filter.")
        return (lambda row: combine(test(row) for test, _ in parts)), fields

    def term(self):
        if self.take("("):
            inner = self.joined("or")
            self.words.pop(0)
            return inner
        if self.take("startswith"):
            _, field, _, text, _ = (self.words.pop(0) for _ in range(5))
            compare = str.startswith
        else:
            field, name, text = (self.words.pop(0) for _ in range(3))
            compare = getattr(operator, name)
        if field in self.computed:
            raise NotImplementedError(f"{field} cannot be filtered")
        value = self.literal(text, self.types[field])
        return (lambda row: compare(row[field], value)), {field}

    @staticmethod
    def literal(text, kind):
        if (kind == "String") != text.startswith("'") or (kind == "Int32" and abs(int(text)) >= 2**31):
            raise ValueError(f"{text} is not of type {kind}")
        read = {"Date": date.fromisoformat, "Boolean": json.loads, "Decimal": Decimal}.get(kind, int)
        return text[1:-1].replace("''", "'") if kind == "String" else read(text)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body, headers=(), length=None):
        body = body.encode()
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, message, headers=()):
        self.send(status, json.dumps({"error": {"code": "Refused", "message": message}}), headers)

    def do_POST(self):
        service = self.server.service
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        right = {"grant_type": "client_credentials", "client_id": CLIENT, "client_secret": SECRET, "scope": SCOPE}
        if service.token_faults:
            return self.send(service.token_faults.pop(0), "Try later")
        if form != right or self.path != f"/{TENANT}/oauth2/v2.0/token":
            why = f"AADSTS7000215: Invalid client secret {form.get('client_secret')} provided.\r\nTrace ID: 1"
            return self.send(401, json.dumps({"error": "invalid_client", "error_description": why}))
        service.tokens.add(token := uuid.uuid4().hex)
        service.tokens_given += 1
        return self.send(200, json.dumps({"access_token": token, "expires_in": service.token_sec}))

    def do_GET(self):
        service, address = self.server.service, urlsplit(self.path)
        path, options, fault = unquote(address.path), dict(parse_qsl(address.query)), None
        if not path.endswith("$metadata"):
            with service._lock:
                service.requests.append(Request(path, options, dict(self.headers), len(self.path)))
                fault = service.faults.pop(0) if service.faults else None
                service._at_once += 1
                service.most_at_once = max(service.most_at_once, service._at_once)
            service.on_request()
            with service._lock:
                service._at_once -= 1
        if fault == "expire":
            service.tokens.clear()
        if self.headers.get("Authorization", "").removeprefix("Bearer ") not in service.tokens:
            return self.refuse(401, "The server has rejected the client credentials.")
        if isinstance(fault, int | tuple):
            status, headers = fault if isinstance(fault, tuple) else (fault, {})
            return self.refuse(status, f"Not now,\n{self.headers['Authorization']}", headers)
        if fault == "drop":
            return None
        if path == f"{_SERVICE}/$metadata":
            service.metadata_requests += 1
            return self.send(200, service.metadata())
        company, _, name = path.rpartition("/")
        if company != f"{_SERVICE}/Company('{COMPANY.replace(chr(39), chr(39) * 2)}')" or name not in service.pages:
            return self.refuse(404, "No HTTP resource was found that matches the request URI")
        if len(self.path) > 4096:
            return self.refuse(414, "The address is too long")
        try:
            body = service.page(name, address.path, options, self.headers.get("Prefer", ""))
        except (ValueError, LookupError, NotImplementedError) as error:
            return self.refuse(501 if isinstance(error, NotImplementedError) else 400, str(error))
        is_cut = fault in ("cut", "cut quietly")
        return self.send(200, body[: len(body) // 2] if is_cut else body, length=len(body) if fault == "cut" else None)
