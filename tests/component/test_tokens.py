"""Who gets in: the real app in this process, with local users and a local Entra ID."""

import base64
import hmac
import json
import stat
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from fastapi.testclient import TestClient

from replen_actors.auth import tokens, users
from replen_actors.auth.entra_client import AuthorityDown, request_token
from replen_actors.errors import InputError
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from serve.app import build_api
from serve.state import Service, ServiceConfig
from tests.support.issuer import CLIENT, SECRET, TENANT, Issuer, new_key
from tests.support.processes import wait_for

OTHER = str(uuid.UUID(int=7))


class Door:
    def __init__(self, path, database_url):
        self.path, self._url, self.database = path, database_url, Database(database_url)
        self.settings("")
        service = Service(ServiceConfig(path, database_url, ""), self.database, threading.Event(), None, None)
        self.client = TestClient(build_api(service))

    def settings(self, text):
        (self.path / "replen.toml").write_text(f'database = "{self._url}"\n{text}')

    def token_of(self, name):
        return tokens.token_of(name, Folder.open(self.path), self.database)

    def who(self, token):
        """The user's name, or the status of the refusal."""
        answer = self.client.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"})
        return answer.json().get("user", answer.status_code)


@pytest.fixture
def issuer():
    with closing(Issuer()) as made:
        yield made


@pytest.fixture
def door(tmp_path, issuer):
    made = Door(tmp_path, f"sqlite:///{tmp_path}/state.db")
    made.settings(issuer.settings())
    return made


def unsigned(header, claims):
    parts = (part if isinstance(part, str) else json.dumps(part) for part in (header, claims))
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def test_a_local_token_outlasts_the_service_but_not_its_user(tmp_path, database_url):
    door = Door(tmp_path, database_url)
    client_id = users.add_user(door.database, "anna", "")["client_id"]
    token = door.token_of("anna")
    assert Door(tmp_path, database_url).who(token) == "anna"
    assert door.who(tokens.sign(tmp_path, client_id, time.time() - tokens.TOKEN_SEC - 1)) == 401
    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert door.who(tokens.sign(elsewhere, client_id, time.time())) == 401
    users.remove_user(door.database, "anna")
    assert door.who(token) == 401
    with pytest.raises(InputError, match="no user 'anna'"):
        door.token_of("anna")
    users.add_user(door.database, "anna", "")
    assert door.who(token) == 401


def test_the_built_in_user_has_a_token_but_no_credentials(door):
    assert door.who(door.token_of(users.BUILT_IN)) == users.BUILT_IN
    with pytest.raises(InputError, match="built-in"):
        users.add_user(door.database, users.BUILT_IN, "")
    form = {"grant_type": "client_credentials", "client_id": users.BUILT_IN}
    assert door.client.post("/oauth/token", data=form).status_code == 401


def test_the_key_is_made_once_kept_private_and_can_be_replaced(door):
    with ThreadPoolExecutor(16) as pool:
        made = set(pool.map(lambda _: tokens.sign(door.path, users.BUILT_IN, 4e9), range(16)))
    (token,) = made
    home = door.path / ".replen"
    assert {file.name for file in home.iterdir()} == {".gitignore", "signing.key"}
    assert stat.S_IMODE((home / "signing.key").stat().st_mode) == 0o600
    assert door.who(token) == users.BUILT_IN
    (home / "signing.key").unlink()
    assert door.who(token) == 401


@pytest.mark.parametrize("version", [1, 2])
def test_only_a_right_entra_token_is_admitted(door, issuer, version):
    assert door.who(issuer.token(version)) == "erp"
    now, caller = int(time.time()), "appid" if version == 1 else "azp"
    other_issuer = issuer.claims(version)["iss"].replace(TENANT, OTHER)
    wrong = {
        "expired": {"exp": now - 120},
        "endless": {"exp": None},
        "not yet valid": {"nbf": now + 600},
        "forged": {"key": new_key()},
        "unknown key": {"kid": "other"},
        "audience": {"aud": OTHER},
        "no audience": {"aud": None},
        "tenant": {"tid": OTHER, "iss": other_issuer},
        "tenant claim": {"tid": OTHER},
        "issuer": {"iss": other_issuer},
        "delegated": {"scp": "user_impersonation"},
        "unknown client": {caller: OTHER},
        "the other version's caller": {"appid": CLIENT, "azp": CLIENT} | {caller: None},
        "odd types": {"tid": [TENANT], caller: {}},
    }
    answers = {name: door.who(issuer.token(version, **changes)) for name, changes in wrong.items()}
    assert answers == dict.fromkeys(wrong, 401)


def test_a_token_cannot_choose_its_algorithm_or_break_the_reader(door, issuer):
    public = issuer.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    confused = unsigned({"alg": "HS256", "kid": issuer.kid}, issuer.claims())
    signature = base64.urlsafe_b64encode(hmac.digest(public, confused.encode(), "sha256")).decode().rstrip("=")
    for token in [
        f"{confused}.{signature}",
        unsigned({"alg": "none", "kid": issuer.kid}, issuer.claims()) + ".",
        jwt.encode(issuer.claims(), jwt.Key.load(issuer.key, "PS256"), "PS256", {"kid": issuer.kid}),
        unsigned({"alg": ["RS256"], "kid": issuer.kid}, issuer.claims()) + ".AAAA",
        unsigned({"alg": "RS256", "kid": "\ud800\0"}, issuer.claims()) + ".AAAA",
        unsigned({"alg": "RS256"}, issuer.claims()) + ".AAAA",
        unsigned("[" * 5000, {}) + ".AAAA",
        unsigned({"alg": "RS256"}, "[" * 5000) + ".AAAA",
    ]:
        assert door.who(token) == 401


def test_a_set_audience_replaces_the_users_own(door, issuer):
    assert door.who(issuer.token(aud=f"api://{CLIENT}")) == "erp"
    door.settings(issuer.settings(f'audience = "api://{OTHER}"'))
    assert door.who(issuer.token()) == 401
    assert door.who(door.token_of("erp")) == door.who(issuer.token(2, aud=OTHER)) == "erp"


def test_a_user_deleted_from_the_file_is_out_at_once_but_a_slip_locks_nobody_out(door, issuer):
    token = door.token_of("erp")
    assert door.who(token) == "erp"
    door.settings(issuer.settings() + "oops")
    assert door.who(token) == "erp"
    door.settings(f'[entra]\nauthority = "{issuer.url}"\n[users.erp]')
    assert door.who(token) == 401


def test_rotated_keys_are_fetched(door, issuer):
    door.settings(issuer.settings("refetch_keys_sec = 0.1"))
    old = issuer.token()
    assert door.who(old) == "erp"
    issuer.rotate()
    wait_for(lambda: door.who(issuer.token()) == "erp")
    assert (door.who(old), issuer.key_fetches) == (401, 2)


@pytest.mark.parametrize("outage", [None, (500, b""), (200, b"<html>"), (200, b'{"keys": []}')])
def test_fetches_are_limited_and_an_outage_is_a_503(door, issuer, outage):
    door.settings(issuer.settings("refetch_keys_sec = 600"))
    issuer.outage = outage
    assert {door.who(issuer.token(kid=f"k{n}")) for n in range(5)} == {503 if outage else 401}
    assert issuer.key_fetches == 1


def test_an_unreachable_authority_is_a_503(door, issuer):
    issuer.close()
    assert door.who(issuer.token()) == 503
    with pytest.raises(AuthorityDown, match="cannot be reached"):
        door.token_of("erp")


def test_the_oauth_client_tells_a_refusal_from_an_outage(issuer):
    def ask(secret):
        return request_token(issuer.url, TENANT, CLIENT, secret, "x/.default", 1000)

    token = ask(SECRET)
    assert (token.expires_at, token.value in repr(token)) == (4599, False)
    with pytest.raises(InputError, match=r"Invalid client secret \*\*\*\.$"):
        ask("hunter2")
    for issuer.outage in [(502, b"<html>"), (429, b'{"error": "slow_down"}'), (200, b"[]")]:
        with pytest.raises(AuthorityDown):
            ask(SECRET)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'[users.a]\ntenant = "{TENANT}"', "both tenant and client_id"),
        ('[users.a]\nclient_secret = "hunter2"', "both tenant and client_id"),
        (f'[users.a]\ntenant = "{TENANT}"\nclient_id = "hunter2"', "users.a.client_id: this must be a GUID"),
        (f'[users.replen]\ntenant = "{TENANT}"\nclient_id = "{CLIENT}"', "built-in"),
        ("".join(f'[users.{n}]\ntenant = "{TENANT}"\nclient_id = "{CLIENT}"\n' for n in "ab"), "same client_id"),
        ('[users.""]', "A user's name"),
        ('[entra]\nauthority = "http://login.example"', "https://"),
    ],
)
def test_wrong_user_settings_are_explained(tmp_path, text, words):
    (tmp_path / "replen.toml").write_text(text)
    with pytest.raises(InputError, match=words) as raised:
        Folder.open(tmp_path)
    assert "hunter2" not in str(raised.value)
