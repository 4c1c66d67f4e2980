"""The text of the gateway's files. It is made on the board, which has to be able to go back by itself."""

import json
import os
import re
from typing import Dict, List, NamedTuple, Optional, Set

from ..core import fs, layout
from .endpoint_formats import Admission, Catalog
from .formats import ApiRecord, Listener, ReleaseRecord

FOLDER = layout.stored("gateway")
USER = "jetfleet_gateway"
SOCKET = "/run/jetfleet.gateway/id.sock"
DETOURS = "/run/jetfleet.detours"
READY = "/jetfleet/ready"
CATALOG = "/jetfleet/catalog"
METRICS, METRICS_FILE = "/jetfleet/metrics", "/var/lib/prometheus/node-exporter/jetfleet.prom"
# Under this path a connection is kept, for the requests that an endpoint can send again if it has just been closed.
KEPT = "/jetfleet/kept"
UNIT = f"""# Written by jetfleet. Edits and drop-ins are undone by the next run.
[Unit]
Description=jetfleet gateway
After=network.target
RequiresMountsFor={FOLDER}
StartLimitIntervalSec=0

[Service]
User={USER}
RuntimeDirectory=jetfleet.gateway
RuntimeDirectoryMode=0700
ExecStart=/usr/sbin/nginx -c {FOLDER}/nginx.conf
ExecReload=/bin/kill -HUP $MAINPID
Restart=always
RestartSec=5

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
CONFIGURATION = """# Written by jetfleet. Edits are undone by the next run.
daemon off;
pid /run/jetfleet.gateway/pid;
error_log stderr;
worker_processes 1;
worker_rlimit_nofile 4096;
# After a reload, an answer that is under way gets this long.
worker_shutdown_timeout 1h;

events {
    worker_connections 4000;
}

http {
    access_log off;
    server_tokens off;
    server_names_hash_bucket_size 128;
    server_names_hash_max_size 4096;
    default_type application/json;
    client_body_temp_path /tmp/client_body;
    proxy_temp_path /tmp/proxy;
    fastcgi_temp_path /tmp/fastcgi;
    uwsgi_temp_path /tmp/uwsgi;
    scgi_temp_path /tmp/scgi;

    # A reload closes the connections that are idle, and would lose a request that is on its way into one.
    keepalive_timeout 0;
    ssl_session_cache shared:sessions:1m;
    proxy_next_upstream error non_idempotent;
    proxy_http_version 1.1;
    proxy_buffering off;
    proxy_read_timeout 1h;
    proxy_send_timeout 1h;
    send_timeout 1h;
    proxy_set_header Host 127.0.0.1;
    proxy_set_header Authorization "";
    proxy_set_header X-Api-Key "";
    proxy_set_header X-Jetfleet-Keys "";
    include %(folder)s/backends.conf;

    server {
        listen unix:%(socket)s;
        return 200 "%(version)s";
    }
%(servers)s}
"""
SERVER = """
    server {
        listen %(listen)s;
%(tls)s        client_max_body_size %(max_body)d;

        # Each request finds that nothing holds it, which nginx takes for an error.
        error_log stderr emerg;
        set $allowed "";
        set $scraped "";
%(keys)s        if ($scraped ~ "^(%(metrics_paths)s)\\z") { set $allowed 1; }
        if ($allowed = "") { return 401 '{"error": {"message": "A valid API key is required.", "code": 401}}'; }

        location = %(ready)s {
            if (-e %(detours)s/%(service)s.away) { return 404; }
            proxy_pass http://unix:%(socket)s;
        }
        location = %(metrics)s {
            if (!-f %(metrics_file)s) { return 404; }
            default_type "text/plain; version=0.0.4";
            ssi on;
            ssi_types *;
            return 200 '<!--# include virtual="%(metrics)s/board" --><!--# include virtual="%(metrics)s/own" -->';
        }
        location = %(metrics)s/board { internal; alias %(metrics_file)s; }
        location = %(metrics)s/none { internal; return 200 ""; }
        location = %(metrics)s/own {
            internal;
            proxy_pass_request_headers off;
            proxy_read_timeout 3s;
            proxy_intercept_errors on;
            error_page 400 401 403 404 500 501 502 503 504 = %(metrics)s/none;
            proxy_pass http://unix:%(socket)s:%(metrics)s;
        }
        # Each passes its own path on, so the back end never sees one that only looks like it.
%(routes)s    }
"""
TLS = """        ssl_certificate %(file)s;
        ssl_certificate_key %(file)s;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_ciphers ECDHE+AESGCM:ECDHE+CHACHA20;
        error_page 497 = @plain;
        location @plain { return 503 '{"error": {"message": "This port speaks HTTPS.", "code": 503}}'; }
"""
KEY = r"""        if ($http_authorization ~ "^(?i:Bearer) +%(key)s\z") { set $allowed 1; }
        if ($http_x_api_key ~ "^%(key)s\z") { set $allowed 1; }
        if ($http_authorization ~ "^(?i:Bearer) +%(metrics_token)s\z") { set $scraped $request_uri; }
"""
TOKEN = """        if ($http_x_jetfleet_keys ~ "%s") { set $allowed 1; }\n"""
# The link has one server for each name that the board serves, and an endpoint picks one by the Host header.
LINK = """
    server {
%(listens)s\
        server_name %(name)s;
        ssl_certificate %(identity)s;
        ssl_certificate_key %(identity)s;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_ciphers ECDHE+AESGCM:ECDHE+CHACHA20;
        ssl_client_certificate %(admitted)s;
        ssl_verify_client on;
        error_log stderr emerg;
%(locations)s\
    }
"""
# An endpoint that has yet to hear that a name has gone takes this 503 for a board that is down, and tries another.
LINK_DEFAULT = """\
        location = %(path)s { keepalive_timeout 5m; alias %(file)s; }
        location / { return 503 '{"error": {"message": "This board no longer serves that.", "code": 503}}'; }
"""
LINK_READY = """\
        location = %(ready)s {
            %(guard)sif (-e %(detours)s/%(service)s.away) { return 404; }
            proxy_pass http://unix:%(socket)s;
        }
"""
ONLY_FROM_HERE = "if ($remote_addr != $server_addr) { return 503; } "
# A request takes two hops. The second is made anew after any wait, and so goes by the configuration of that moment.
BACKEND = r"""upstream service-%(service)s {
    server unix:%(detours)s/%(service)s.hold max_fails=0;
    server unix:%(socket)s max_fails=0 backup;
}
server {
    listen unix:%(socket)s;
    client_max_body_size 0;
    proxy_request_buffering off;
    %(target)s # of %(service)s
    include %(detours)s/%(service)s.con[f];
    set $asked "$http_x_jetfleet_model $models";
    if ($asked !~ "^(\\w*) .*\\1") { return 404 '%(other_model)s'; }
    location = %(ready)s {
        if ($health = "") { rewrite ^ %(ready)s/listens last; }
        proxy_pass http://127.0.0.1:$port$health;
    }
    # With no health path, any answer of the service's own will do.
    location = %(ready)s/listens {
        internal;
        proxy_method OPTIONS;
        proxy_intercept_errors on;
        error_page 400 401 403 404 405 500 501 = @listens;
        proxy_pass http://127.0.0.1:$port;
    }
    location = %(metrics)s {
        if ($metrics = "") { return 404; }
        proxy_pass http://127.0.0.1:$port$metrics;
    }
    location @listens { return 204; }
    location / { proxy_pass http://127.0.0.1:$port; }
}
"""
NO_SUCH_MODEL = json.dumps(
    {
        "error": {
            "message": "There is no such model here. /v1/models lists those that there are.",
            "type": "invalid_request_error",
            "param": "model",
            "code": "model_not_found",
        }
    }
)
ROUTE = "        location %(match)s %(prefix)s%(path)s { %(options)sproxy_pass http://service-%(service)s%(path)s; }\n"
NOT_FOUND = (
    """        location / { return 404 '{"error": {"message": "This route is not exposed.", "code": 404}}'; }\n"""
)


class Link(NamedTuple):
    admission: Admission
    identity: str
    """The board's certificate for the link, and its key."""
    catalog: Catalog


def files(
    listeners: Dict[str, Listener], own_certificate: str, link: Optional[Link], tokens: Set[str]
) -> Dict[str, str]:
    """All but the list of back ends. Of `tokens`, only those of today's keys open anything."""
    found: Dict[str, str] = {}

    def file(name: str, text: str, suffix: str = ".pem") -> str:
        """Named by its content, so that a new one makes a new configuration."""
        found[f"{name}-{_fingerprint(text)}{suffix}"] = text
        return f"{FOLDER}/{name}-{_fingerprint(text)}{suffix}"

    servers = ""
    for service, listener in sorted(listeners.items()):
        pem = own_certificate if listener["names"] else listener["certificate"]
        servers += _server(service, listener, file(service, pem) if pem else "", tokens)
    if link:
        admitted = "".join(sorted(set(link.admission["endpoints"].values())))
        catalog = file("link.catalog", json.dumps(link.catalog, sort_keys=True), ".json")
        servers += _link_servers(link, file("link.own", link.identity), file("link.admitted", admitted), catalog)
    values = {"folder": FOLDER, "socket": SOCKET, "servers": servers}
    version = _fingerprint(CONFIGURATION % dict(values, version="VERSION"))
    return {"nginx.conf": CONFIGURATION % dict(values, version=version), **found}


def backend(service: str, where: str) -> str:
    """`where` is what `target` gives."""
    return BACKEND % dict(_names(service), target=where, other_model=NO_SUCH_MODEL)


def target(release: Optional[ReleaseRecord]) -> str:
    """With no release, it leads nowhere."""
    health = release["gate"]["health"].get("path", "") if release else "/"
    path = re.sub(r"[^\w/?=&%.~-]", lambda match: "%%%02X" % ord(match.group()), health)
    models = " ".join(map(tag_of, models_of(release and release["api"])))
    metrics = (release and release["api"] and release["api"].get("metrics")) or ""
    port = (release and release["port"]) or 1
    return f'set $port {port}; set $health "{path}"; set $models "{models}"; set $metrics "{metrics}";'


def models_of(api: Optional[ApiRecord]) -> List[str]:
    return [api["model"], *(trial["model"] for trial in api.get("other_trials", {}).values())] if api else []


def tag_of(model: str) -> str:
    """How an endpoint names a model to a gateway, with nothing in it that either would have to quote."""
    import hashlib

    return hashlib.sha1(model.encode()).hexdigest().upper()


def host_of(name: str, is_service: bool) -> str:
    """The Host header by which an endpoint asks a link for a service or a model."""
    return f"{name}.service" if is_service else f"{tag_of(name).lower()}.model"


def metrics_token(key: str) -> str:
    """What Prometheus shows in place of a key. It opens only the metrics, and for as long as the key is valid."""
    import hashlib

    return hashlib.sha256(b"jetfleet metrics " + key.encode()).hexdigest()


def tokens_in_use() -> Set[str]:
    """An earlier jetfleet's endpoint shows these on a public port. They stay until their keys go, and none is added."""
    return set(re.findall(r'x_jetfleet_keys ~ "(\w+)"', fs.read_text(FOLDER + "/nginx.conf") or ""))


def _token_of(key: str) -> str:
    import hashlib

    return hashlib.sha256(b"jetfleet endpoint " + key.encode()).hexdigest()[:32]


def version_of(configuration: str) -> str:
    return "".join(re.findall(r'return 200 "(\w+)"', configuration))


def configured_listeners() -> Dict[str, Listener]:
    """As the files have them."""
    listeners: Dict[str, Listener] = {}
    for server in (fs.read_text(FOLDER + "/nginx.conf") or "").split("\n    server {\n")[2:]:
        routes = re.findall(r"location (\S+) (\S+) \{ proxy_pass http://service-([^/]+)", server)
        head = re.search(r"listen ([^\s;]+).*?client_max_body_size (\d+)", server, re.DOTALL)
        keys = re.findall(r'http_x_api_key ~ "\^((?:\\x[0-9a-f]{2})+)', server)
        pem = "".join(fs.read_text(os.path.join(FOLDER, name)) or "" for name in re.findall(r"_key (/\S+);", server))
        if routes and head and keys:
            listeners[routes[0][2]] = {
                "listen": head.group(1),
                "max_body": int(head.group(2)),
                "routes": [path + "*" * (match == "^~") for match, path, _ in routes],
                "keys": [bytes.fromhex(key.replace("\\x", "")).decode(errors="replace") for key in keys],
                "certificate": pem or None,
                "names": [],
            }
    return listeners


def _server(service: str, listener: Listener, certificate: str, tokens: Set[str]) -> str:
    keys = ""
    for key in listener["keys"]:
        # Byte by byte, so that nothing in a key means anything to nginx.
        escaped = "".join(f"\\x{byte:02x}" for byte in key.encode())
        keys += KEY % {"key": escaped, "metrics_token": metrics_token(key)}
    locations = [_route(service, route) for route in listener["routes"]]
    valid = sorted(tokens & set(map(_token_of, listener["keys"])))
    if valid:
        keys += "".join(TOKEN % token for token in valid)
        locations += [_kept_route(service, route) for route in listener["routes"]]
    metrics_paths = METRICS
    if not any(_covers(route, "/metrics") for route in listener["routes"]):
        locations.append(f"        location = /metrics {{ rewrite ^ {METRICS} last; }}\n")
        metrics_paths += "|/metrics"
    if "/*" not in listener["routes"]:
        locations.append(NOT_FOUND)
    return SERVER % {
        **_names(service),
        "listen": listener["listen"] + (" ssl" if certificate else ""),
        "tls": certificate and TLS % {"file": certificate},
        "max_body": listener["max_body"],
        "keys": keys,
        "metrics_paths": metrics_paths,
        "routes": "".join(locations),
    }


def _link_servers(link: Link, identity: str, admitted: str, catalog_file: str) -> str:
    def server(name: str, locations: str, flags: str = "ssl") -> str:
        listens = "".join(f"        listen {listen} {flags};\n" for listen in link.admission["listens"])
        values = {"listens": listens, "name": name, "identity": identity, "admitted": admitted, "locations": locations}
        return LINK % values

    catalog = link.catalog
    text = server("link", LINK_DEFAULT % {"path": CATALOG, "file": catalog_file}, "ssl default_server")
    for service in sorted(catalog):
        text += server(host_of(service, True), _link_locations([service], catalog))
    # A model is the board's and not a service's, so its requests outlast a service's new name.
    for model in sorted({model for offer in catalog.values() for model in offer["models"]}):
        services = [service for service in sorted(catalog) if model in catalog[service]["models"]]
        services.sort(key=lambda service: catalog[service]["is_local"])
        text += server(host_of(model, False), _link_locations(services, catalog))
    return text


def _link_locations(services: List[str], catalog: Catalog) -> str:
    """Each route leads to the first of these services that has it."""
    guards = {service: ONLY_FROM_HERE if catalog[service]["is_local"] else "" for service in services}
    text = LINK_READY % dict(_names(services[0]), guard=guards[services[0]])
    taken: Set[str] = set()
    for service in services:
        options = f"{guards[service]}client_max_body_size {catalog[service]['max_body']}; "
        for route in catalog[service]["routes"]:
            if route not in taken:
                taken.add(route)
                text += _route(service, route, options) + _kept_route(service, route, options)
    return text if "/*" in taken else text + NOT_FOUND


def _route(service: str, route: str, options: str = "", prefix: str = "") -> str:
    match = "^~" if route.endswith("*") else "="
    return ROUTE % {"match": match, "prefix": prefix, "path": route.rstrip("*"), "options": options, "service": service}


def _kept_route(service: str, route: str, options: str = "") -> str:
    return _route(service, route, options + "keepalive_timeout 5m; ", KEPT)


def _covers(route: str, path: str) -> bool:
    return path.startswith(route[:-1]) if route.endswith("*") else path == route


def _names(service: str) -> Dict[str, str]:
    return {
        "service": service,
        "socket": f"/run/jetfleet.gateway/to-{service}.sock",
        "detours": DETOURS,
        "ready": READY,
        "metrics": METRICS,
        "metrics_file": METRICS_FILE,
    }


def _fingerprint(text: str) -> str:
    import hashlib  # slow to load, and most boards expose nothing

    return hashlib.sha256(json.dumps([text]).encode()).hexdigest()[:12]
