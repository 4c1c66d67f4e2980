"""The text of the endpoint's files. It is made on its host, which has to be able to put them back by itself."""

import json
import re
from collections import OrderedDict
from typing import Dict, Iterator, List, NamedTuple, Set

from ..core import fs, layout
from . import nginx
from .endpoint_formats import EndpointRecord, Member

FOLDER = layout.stored("endpoint")
USER = "jetfleet_endpoint"
# HAProxy has one size of buffer, and a request that may be retried takes a whole one. So a second HAProxy, with
# buffers for the largest request and no retries, finds the model in what does not fit, and hands the request back.
MAIN, LARGE = "endpoint", "endpoint.large"
BUFFER = 512 << 10
RETRIED = BUFFER - (64 << 10)
UNCHECKED = "not checked yet"
Servers = Dict[str, Dict[str, str]]
"""By backend and server: "up", "away", or why it is not ready."""
SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt"
UNIT = """# Written by jetfleet. Edits and drop-ins are undone by the next run.
[Unit]
Description=jetfleet {name}
Wants=network-online.target
After=network-online.target
RequiresMountsFor={folder}
StartLimitIntervalSec=0

[Service]
Type=notify
User={user}
RuntimeDirectory=jetfleet.{name}
RuntimeDirectoryMode=0700
ExecStart=/usr/sbin/haproxy -Ws -f {folder}/{name}.cfg
ExecReload=/bin/kill -USR2 $MAINPID
KillMode=mixed
SuccessExitStatus=143
Restart=always
RestartSec=2
LimitNOFILE=65536
NoNewPrivileges=yes
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
AmbientCapabilities=CAP_NET_BIND_SERVICE
ProtectSystem=strict
ProtectHome=yes
PrivateTmp=yes
ProtectControlGroups=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
UMask=0077

[Install]
WantedBy=multi-user.target
"""
HEAD = """# Written by jetfleet. Edits are undone by the next run.
global
    description VERSION
    log stdout format short daemon notice
    stats socket %(stats)s mode 600 level admin expose-fd listeners
    # After a reload, an answer that is under way gets this long.
    hard-stop-after 1h
    max-spread-checks 200ms
    maxconn 4000
    tune.bufsize %(buffer)d
    tune.maxrewrite 16384
    ssl-default-bind-options ssl-min-ver TLSv1.2
    # Clients offer the first unasked. HAProxy's own choice costs them another round trip.
    ssl-default-bind-curves X25519:P-256:P-384

defaults
    mode http
    log global
    option http-no-delay
    option idle-close-on-response
    option redispatch 1
    timeout connect 2s
    timeout check 2s
    timeout http-request 30s
    timeout http-keep-alive 75s
    timeout client 1h
    timeout server 1h
    # These end what was under way on a board that has lost its power. A check would also end what can be retried.
    option srvtcpka
    srvtcpka-idle 5s
    srvtcpka-intvl 2s
    srvtcpka-cnt 5
    default-server inter 2s downinter 500ms fall 2 rise 1
    http-error status 503 content-type application/json string '{"error": {"message": "No board is up.", "code": 503}}'
"""
# A conversation is known by its first message, or by its second after a system prompt.
NAMING = """\
    http-request wait-for-body time 5m if METH_POST
    http-request set-var(txn.model) req.body,json_query('$.model'),sha1,hex
    acl has_system_prompt req.body,json_query('$.messages[0].role') -m str system developer
    http-request set-var(txn.topic) uuid
    http-request set-var(txn.topic) req.body,json_query('$.messages[0].content'),sha1,hex
    http-request set-var(txn.topic) req.body,json_query('$.messages[1].content'),sha1,hex if has_system_prompt
    acl has_model var(txn.model) -m found
"""
FRONT = """
frontend fleet
    bind %(listen)s%(tls)s
    bind %(named)s name named
    acl has_key req.fhdr(authorization),regsub('^bearer +','',i),sha2(256),hex -m str %(keys)s
    acl has_key req.fhdr(x-api-key),sha2(256),hex -m str %(keys)s
    acl has_metrics_token req.fhdr(authorization),regsub('^bearer +','',i),sha2(256),hex -m str %(metrics_tokens)s
    http-request use-service prometheus-exporter if { path /metrics } has_metrics_token
    http-request return status 401 content-type application/json string '%(no_key)s' unless has_key
    http-request return content-type application/json string '{"status": "ok"}' if { path /health }
    acl is_listing path /v1/models
    http-request set-var(txn.listed) str(_) if is_listing
%(listed)s\
    http-request return content-type application/json lf-string '%(listing)s' if is_listing
    http-request use-service prometheus-exporter if { path /metrics }
%(naming)s\
    acl can_be_retried req.body_len le %(retried)d
    acl is_named so_name -m str named
    http-request set-var(txn.model) req.hdr(x-jetfleet-model) if is_named { req.hdr(x-jetfleet-model) -m len 40 }
    http-request set-var(txn.topic) req.hdr(x-jetfleet-topic) if is_named
    http-request set-header x-jetfleet-topic %%[var(txn.topic)]
%(rules)s\
    default_backend unknown

backend unknown
    http-request return status 404 content-type application/json string '%(no_model)s'

backend large
    option http-server-close
    server large %(large)s
"""
# A name is listed while a board takes its requests. Each entry begins with a comma, and the first of those is cut.
LISTED = "    http-request set-var(txn.listed) var(txn.listed),concat(%s) if is_listing { nbsrv(%s.waiting) gt 0 }\n"
LISTING = '{"object": "list", "data": [%[var(txn.listed),url_dec,regsub(^_.?,)]]}'
FOR_LARGE = """
listen large
    bind %(large)s
%(naming)s\
    acl is_known always_false
%(known)s\
    http-request return status 404 content-type application/json string '%(no_model)s' if has_model !is_known
    http-request set-header x-jetfleet-model %%[var(txn.model)]
    http-request set-header x-jetfleet-topic %%[var(txn.topic)]
    option http-server-close
    server fleet %(named)s
"""
BACKEND = """
backend %(name)s
    %(balance)s
    retries 6
    retry-on %(retry)s
    http-request del-header authorization
    http-request del-header x-api-key
    http-request del-header x-jetfleet-model
    http-request del-header x-jetfleet-keys
%(headers)s\
%(reuse)s\
"""
# A new TLS connection would be most of what the endpoint adds to a request's time.
REUSING = f"    http-reuse always\n    http-request set-path {nginx.KEPT}%[path]\n"
CLOSING = "    option http-server-close\n"
# A board whose load is above the pool's average is passed over, so a conversation stays only where load allows.
BY_LOAD = "balance hdr(x-jetfleet-topic)\n    hash-type consistent\n    hash-balance-factor 101"
CHECK = """\
    option httpchk
    http-check send meth GET uri %(ready)s ver HTTP/1.1%(headers)s
"""
# A board that is away answers 404.
READY, READY_OR_AWAY = "    http-check disable-on-404\n", "    http-check expect status 200-399,404\n"
NO_KEY = json.dumps({"error": {"message": "A valid API key is required.", "code": 401}})


class Pool(NamedTuple):
    name: str
    """What clients give as the model."""
    is_service: bool
    members: List[Member]

    @property
    def backend(self) -> str:
        return f"service.{self.name}" if self.is_service else f"model.{_word(self.name)}"


def unit_of(name: str) -> str:
    return f"jetfleet.{name}.service"


def socket_of(name: str, kind: str = "stats") -> str:
    return f"/run/jetfleet.{name}/{kind}.sock"


def members_of(record: EndpointRecord) -> List[Member]:
    members: List[Member] = [
        {
            "host": host,
            "service": service,
            "former_names": offer["former_names"],
            "address": board["ip"],
            "port": board["contact"]["port"],
            "trusted": board["contact"]["certificate"],
            "certified": "",
            "tokens": [],
            "models": offer["models"],
            "routes": offer["routes"],
            "max_body": offer["max_body"],
        }
        for host, board in sorted(record["boards"].items())
        for service, offer in sorted(board["catalog"].items())
        if board["contact"]["tag"] in offer["endpoints"] and (board["contact"]["is_local"] or not offer["is_local"])
    ]
    return members + record["unlinked"]


def pools(members: List[Member]) -> List[Pool]:
    services, models = sorted({m["service"] for m in members}), {model for m in members for model in m["models"]}
    return [Pool(name, True, [m for m in members if m["service"] == name]) for name in services] + [
        Pool(name, False, [m for m in members if name in m["models"]]) for name in sorted(models - set(services))
    ]


def server_of(member: Member) -> str:
    """The services of one link have one name, so that a model's pool has each board once."""
    way = nginx.tag_of(json.dumps([member["address"], member["port"], member["trusted"]]))
    return f"{_word(member['host'])}:{way[:6].lower()}"


def state_of(member: Member, servers: Servers, pool: Pool) -> str:
    return servers.get(pool.backend, {}).get(server_of(member), "HAProxy does not have it")


def is_reached(member: Member, servers: Servers, pool: Pool) -> bool:
    return state_of(member, servers, pool) in ("up", "away")


def is_listed(pool: Pool, servers: Servers) -> bool:
    """The backend that decides it has checks of its own, which may be a moment behind the pool's."""
    return bool({"up", "away"} & set(servers.get(pool.backend + ".waiting", {}).values()))


def files(record: EndpointRecord, own_certificate: str, identity: str) -> Dict[str, str]:
    """Clients are shown `own_certificate` if the listener has none of the user's, and boards are shown `identity`."""
    listener, members = record["listener"], members_of(record)
    pem = own_certificate if listener["names"] else listener["certificate"] or ""
    found = {_file(text): text for text in (pem, identity, *map(_roots, members)) if text}
    common = {"naming": NAMING, "named": socket_of(MAIN, "named"), "large": socket_of(LARGE, "in")}
    common["no_model"] = nginx.NO_SUCH_MODEL
    every = pools(members)
    common["known"] = "".join(f"    acl is_known var(txn.model) -m str {_tags(pool, every)}\n" for pool in every)
    largest = max((member["max_body"] for member in members), default=0)
    front = FRONT % dict(
        common,
        listen=re.sub(r"[][]", "", listener["listen"]),
        tls=pem and f" ssl crt {FOLDER}/{_file(pem)} alpn http/1.1",
        keys=" ".join(map(_digest, listener["keys"])),
        metrics_tokens=" ".join(_digest(nginx.metrics_token(key)) for key in listener["keys"]),
        no_key=NO_KEY,
        retried=RETRIED,
        listed="".join(_listed(pool) for pool in every if _serves_model(pool)),
        listing=LISTING,
        rules="".join(f"    {rule}\n" for rule in _rules(every, largest > RETRIED)),
    )
    backends = "".join(_backends(pool, _file(identity)) for pool in every)
    found[MAIN + ".cfg"] = _versioned(HEAD % {"stats": socket_of(MAIN), "buffer": BUFFER} + front + backends)
    if largest > RETRIED:
        head = HEAD % {"stats": socket_of(LARGE), "buffer": min(largest, 255 << 20) + BUFFER}
        found[LARGE + ".cfg"] = _versioned(head + FOR_LARGE % common)
    return found


def version_of(configuration: str) -> str:
    return "".join(re.findall(r"description (\w+)", configuration)[:1])


def _listed(pool: Pool) -> str:
    """The entry is percent-encoded, so that nothing in a model's name means anything to HAProxy."""
    from urllib.parse import quote

    entry = json.dumps({"id": pool.name, "object": "model", "created": 0, "owned_by": "jetfleet"})
    return LISTED % (quote("," + entry, safe=""), pool.backend)


def _tags(pool: Pool, every: List[Pool]) -> str:
    """Of the names that lead to it. Ollama lists a name that has no tag with `:latest`, and its clients send that."""
    latest = pool.name + ":latest"
    has_alias = ":" not in pool.name and all(other.name != latest for other in every)
    return " ".join(map(nginx.tag_of, [pool.name, latest] if has_alias else [pool.name]))


def _rules(every: List[Pool], has_large: bool) -> Iterator[str]:
    """By the model that a request names. One that names none goes to the only service that has its route."""

    def to(alike: List[Pool], condition: str) -> Iterator[str]:
        for pool in alike:
            yield f"use_backend {pool.backend}.once if {condition} !can_be_retried {{ nbsrv({pool.backend}) gt 0 }}"
            yield f"use_backend {pool.backend} if {condition} {{ nbsrv({pool.backend}) gt 0 }}"
        for pool in alike[1:]:
            yield f"use_backend {pool.backend}.waiting if {condition} {{ nbsrv({pool.backend}.waiting) gt 0 }}"
        yield f"use_backend {alike[0].backend}.waiting if {condition}"

    def by_route(serves_model: bool, condition: str) -> Iterator[str]:
        for route in sorted(owners, key=len, reverse=True):
            if _are_one_service(owners[route]) and _serves_model(owners[route][0]) == serves_model:
                yield from to(owners[route], f"{condition} {_matching(route)}")

    owners: Dict[str, List[Pool]] = OrderedDict()
    for pool in (pool for pool in every if pool.is_service):
        for route in sorted({route for member in pool.members for route in member["routes"]}):
            owners.setdefault(route, []).append(pool)
    for pool in every:
        yield from to([pool], f"{{ var(txn.model) -m str {_tags(pool, every)} }}")
    yield "acl is_for_a_model always_false"
    for route in (route for route in owners if any(map(_serves_model, owners[route]))):
        yield f"acl is_for_a_model {_matching(route)[2:-2]}"
    yield from by_route(False, "!is_for_a_model")
    if has_large:
        yield "use_backend large if !has_model !is_named !can_be_retried"
    yield from by_route(True, "!has_model")


def _are_one_service(alike: List[Pool]) -> bool:
    """While a rename spreads, a service has a pool under each of its names."""
    names = [{pool.name}.union(*(member["former_names"] for member in pool.members)) for pool in alike]
    return bool(names[0].intersection(*names[1:]))


def _backends(pool: Pool, identity: str) -> str:
    """While no board is ready, requests go to those that are away: a gateway keeps them until its switch is over."""
    tokens: Set[str] = {token for member in pool.members for token in member["tokens"]}
    headers = [("host", nginx.host_of(pool.name, pool.is_service))]
    if tokens:
        headers.append(("x-jetfleet-keys", ".".join(sorted(tokens))))
    if not pool.is_service:
        headers.append(("x-jetfleet-model", nginx.tag_of(pool.name)))
    # Asking a model twice does no harm. Nobody can say that of any other service.
    retry = "conn-failure"
    if _serves_model(pool):
        retry += " empty-response 502 503"
    if not pool.is_service:
        retry += " 404"
    servers = OrderedDict((server_of(member), _server(member, identity)) for member in pool.members)

    check = CHECK % {"ready": nginx.READY, "headers": "".join(" hdr %s %s" % pair for pair in headers)}

    def head(suffix: str, balance: str, reuse: str) -> str:
        lines = "".join("    http-request set-header %s %s\n" % pair for pair in headers)
        return BACKEND % {
            "name": pool.backend + suffix,
            "balance": balance,
            "retry": retry,
            "headers": lines,
            "reuse": reuse,
        }

    return (
        head("", BY_LOAD, REUSING if _serves_model(pool) else CLOSING)
        + check
        + READY
        + "".join(f"{line} check\n" for line in servers.values())
        + head(".once", BY_LOAD, CLOSING)
        + check
        + READY
        + "".join(f"{line} track {pool.backend}/{name}\n" for name, line in servers.items())
        + head(".waiting", "balance roundrobin", CLOSING)
        + check
        + READY_OR_AWAY
        + "".join(f"{line} check\n" for line in servers.values())
    )


def _server(member: Member, identity: str) -> str:
    # tcp-ut is for a request that is sent to a board just after it has died. HAProxy 2.6 ignores it on default-server.
    line = f"    server {server_of(member)} {member['address']}:{member['port']} tcp-ut 15s"
    if member["trusted"]:
        line += f" ssl verify required ca-file {FOLDER}/{_file(_roots(member))} crt {FOLDER}/{identity}"
    if member["certified"]:
        line += f" verifyhost {member['certified']}"
    return line


def _roots(member: Member) -> str:
    """A board's own certificate vouches for itself. The user's may lead to a root that this host knows."""
    return member["trusted"] + ((fs.read_text(SYSTEM_ROOTS) or "") if member["certified"] else "")


def _serves_model(pool: Pool) -> bool:
    return any(member["models"] for member in pool.members)


def _matching(route: str) -> str:
    return f"{{ path_beg {route[:-1]} }}" if route.endswith("*") else f"{{ path {route} }}"


def _word(text: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", text)[:80]
    return plain if plain == text else f"{plain}.{nginx.tag_of(text)[:6].lower()}"


def _digest(key: str) -> str:
    import hashlib

    return hashlib.sha256(key.encode()).hexdigest().upper()


def _file(text: str) -> str:
    """Named by its content, so that a new one makes a new configuration."""
    return _digest(text)[:12].lower() + ".pem"


def _versioned(text: str) -> str:
    return text.replace("VERSION", _digest(text)[:12].lower(), 1)
