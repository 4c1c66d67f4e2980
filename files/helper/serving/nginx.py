"""The text of the gateway's files. It is made on the board, which has to be able to go back by itself."""

import json
import os
import re
from typing import Dict, List, Optional

from ..core import fs, layout
from .formats import ApiRecord, Listener, ReleaseRecord

FOLDER = layout.stored("gateway")
USER = "jetfleet_gateway"
SOCKET = "/run/jetfleet.gateway/id.sock"
DETOURS = "/run/jetfleet.detours"
READY = "/jetfleet/ready"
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
%(keys)s        if ($allowed = "") { return 401 '{"error": {"message": "A valid API key is required.", "code": 401}}'; }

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
        # An endpoint that has yet to notice TLS sends such a request again.
        error_page 497 = @plain;
        location @plain { return 503 '{"error": {"message": "This port speaks HTTPS.", "code": 503}}'; }
"""
KEY = r"""        if ($http_authorization ~ "^(?i:Bearer) +%(key)s\z") { set $allowed 1; }
        if ($http_x_api_key ~ "^%(key)s\z") { set $allowed 1; }
        if ($http_x_jetfleet_keys ~ "%(token)s") { set $allowed 1; }
"""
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
ROUTE = """\
        location %(match)s %(path)s { proxy_pass http://service-%(service)s%(path)s; }
        location %(match)s %(kept)s%(path)s { keepalive_timeout 5m; proxy_pass http://service-%(service)s%(path)s; }
"""
NOT_FOUND = (
    """        location / { return 404 '{"error": {"message": "This route is not exposed.", "code": 404}}'; }\n"""
)


def files(listeners: Dict[str, Listener], own_certificate: str) -> Dict[str, str]:
    """All but the list of back ends."""
    pems = {
        name: own_certificate if listener["names"] else listener["certificate"] or ""
        for name, listener in listeners.items()
    }
    names = {service: f"{service}-{_fingerprint(pem)}.pem" for service, pem in pems.items() if pem}
    servers = "".join(
        _server(service, listener, names.get(service, "")) for service, listener in sorted(listeners.items())
    )
    values = {"folder": FOLDER, "socket": SOCKET, "servers": servers}
    version = _fingerprint(CONFIGURATION % dict(values, version="VERSION"))
    return {"nginx.conf": CONFIGURATION % dict(values, version=version), **{names[s]: pems[s] for s in names}}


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


def token_of(key: str) -> str:
    """What an endpoint shows in place of a key. It shows several at once, so that a key can change under it."""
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


def _server(service: str, listener: Listener, certificate: str) -> str:
    routes = [
        ROUTE % {"match": "^~" if route.endswith("*") else "=", "path": route.rstrip("*"), **_names(service)}
        for route in listener["routes"]
    ]
    if not any(
        route == "/metrics" or (route[-1] == "*" and "/metrics".startswith(route[:-1])) for route in listener["routes"]
    ):
        routes.append(f"        location = /metrics {{ rewrite ^ {METRICS} last; }}\n")
    # Byte by byte, so that nothing in a key means anything to nginx.
    keys = [
        {"key": "".join(f"\\x{byte:02x}" for byte in key.encode()), "token": token_of(key)} for key in listener["keys"]
    ]
    return SERVER % {
        **_names(service),
        "listen": listener["listen"] + (" ssl" if certificate else ""),
        "tls": certificate and TLS % {"file": f"{FOLDER}/{certificate}"},
        "max_body": listener["max_body"],
        "keys": "".join(KEY % key for key in keys),
        "routes": "".join(routes) + ("" if "/*" in listener["routes"] else NOT_FOUND),
    }


def _names(service: str) -> Dict[str, str]:
    return {
        "service": service,
        "socket": f"/run/jetfleet.gateway/to-{service}.sock",
        "detours": DETOURS,
        "ready": READY,
        "kept": KEPT,
        "metrics": METRICS,
        "metrics_file": METRICS_FILE,
    }


def _fingerprint(text: str) -> str:
    import hashlib  # slow to load, and most boards expose nothing

    return hashlib.sha256(json.dumps([text]).encode()).hexdigest()[:12]
