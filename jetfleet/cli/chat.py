"""jetfleet chat, and the settings that let OpenCode do the same."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from jetfleet.cli import options, start
from jetfleet.errors import HostError, InventoryError

if TYPE_CHECKING:
    from jetfleet.engine.visit import Visit


@click.command()
@options.inventory
@click.argument("prompt", required=False)
@options.limit
@options.service
@click.option("--system", metavar="TEXT", help="A system prompt.")
@click.option("--max-tokens", type=click.IntRange(1), default=512, show_default=True, help="Of each reply.")
@click.option("--think/--no-think", default=False, help="Let the model reason first.  [default: no-think]")
@options.parallel
@options.as_json
def chat(
    prompt: str | None, service: str | None, system: str | None, max_tokens: int, think: bool, **given: Any
) -> int:
    """Ask each board, or with no PROMPT, hold a conversation with one.

    \b
    Example: jetfleet chat inventory/fleet.yml "Why is the sky blue?" --limit thor-01
    """
    runner = start.runner(**given)
    from jetfleet.live.endpoint import Endpoint
    from jetfleet.text import printable

    console, is_alone = runner.console, len(runner.names) == 1
    if prompt is None and (runner.as_json or not is_alone):
        raise click.UsageError("A conversation is with one board, and not in JSON. Give a PROMPT, or use --limit.")

    def show(piece: str, is_reasoning: bool = False) -> None:
        if not runner.as_json:
            console.out(printable(piece, runner.run.secrets), style="dim" if is_reasoning else None, end="")

    def talk(visit: "Visit") -> dict[str, Any]:
        endpoint, result = Endpoint.of(visit.device, service), {}
        messages = [{"role": "system", "content": system}] if system else []
        for line in _typed() if prompt is None else [prompt]:
            messages.append({"role": "user", "content": line})
            request = endpoint.api.request(messages, think, max_tokens=max_tokens)
            reply = endpoint.chat(request, show if is_alone else lambda *_: None)
            messages.append({"role": "assistant", "content": reply.text})
            speed = f", {reply.tokens_per_second:.1f} tokens a second" if reply.tokens_per_second else ""
            show("\n" if is_alone else f"{visit.device.name}: {reply.text.strip()}\n")
            show(f"({reply.tokens} tokens; the first after {reply.first_token_seconds:.2f} s{speed})\n", True)
            result = {"reply": reply.text} | {key: value for key, value in vars(reply).items() if key != "text"}
        return result

    replies = runner.visit(talk)
    if runner.as_json:
        empty = {"reply": None, "tokens_per_second": None}
        options.print_json({"hosts": {name: empty | host for name, host in runner.with_errors(replies).items()}})
    else:
        runner.show_errors()
    return runner.exit_code()


def _typed() -> Iterator[str]:
    import gevent.socket

    if not sys.stdin.isatty():
        yield from filter(None, map(str.strip, sys.stdin.read().splitlines()))
        return
    while True:
        click.echo("> ", nl=False)
        gevent.socket.wait_read(sys.stdin.fileno())  # the connection's pings go on meanwhile
        if not (line := sys.stdin.readline()):
            return
        yield from filter(None, [line.strip()])


@click.command()
@options.inventory
@options.limit
@options.service
def opencode(inventory: Any, limit: tuple[str, ...], service: str | None) -> None:
    """Print OpenCode's settings for an exposed service. They name the key's place, not the key.

    \b
    Example: jetfleet opencode inventory/qwen.yml --limit thor-01 > opencode.json
    """
    fleet = start.load_fleet(inventory, limit)
    from jetfleet.operations.resources.opencode.config import own_keys
    from jetfleet.operations.runtimes.base import runtimes_of
    from jetfleet.settings.schema import OpenCodeOptions

    exposed = [
        (target, name, runtime, runtime.expose)
        for target in fleet.targets
        if target.is_managed
        for name, runtime in runtimes_of(fleet.settings[target.name]).items()
        if runtime.expose and service in (None, name)
    ]
    if len(exposed) != 1:
        raise InventoryError(
            f"{len(exposed)} exposed services match; wanted one. Set expose, or use --limit and --service."
        )
    target, name, runtime, expose = exposed[0]
    host = target.connection.get("ssh_hostname", target.name) if expose.address in ("0.0.0.0", "::") else expose.address
    url = f"{'https' if expose.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{expose.port}"
    first = expose.api_key[0]
    key = f"{{file:{first.path.resolve()}}}" if first.path else f"{{env:{first.env}}}"
    own = fleet.settings[target.name].opencode
    try:
        options.print_json(own_keys(name, runtime.api(), url, key, own or OpenCodeOptions()))
    except HostError as error:
        raise InventoryError(str(error)) from None
