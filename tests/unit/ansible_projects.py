"""Writes an Ansible project from a seed, in any of the forms that people keep one in."""

import json
import random
from textwrap import indent

from jetfleet.lab.content import write_files
from tests.unit.real_ansible import encrypted

GROUPS = ("robots", "shop-floor", "lab", "east", "west")
ALWAYS = {"admin": "root-of-all", "number": 7, "sizes": [3, 1, 2], "site": {"name": "Yard 4", "ports": {"ssh": 2299}}}
TEMPLATES = (
    "{{ admin }}",
    "{{ inventory_hostname | regex_replace('^(.)[a-z]*', '\\1') }}-{{ inventory_hostname_short | upper }}",
    "{{ missing | default(number) + 1 }}",
    "{{ missing.deeper | d('none') }}",
    "{{ site.ports['ssh'] }}",
    "{{ site | combine({'ports': {'web': number}}, recursive=True) }}",
    "{{ site.ports | dict2items | map(attribute='key') | list }}",
    "{{ sizes | sort | join(',') }}",
    "{{ (sizes + [[9, [8]]]) | flatten | max }}",
    "{{ ('robots' in group_names) | ternary('moves', 'stands') }}",
    "{% if number > 5 %}big{% else %}small{% endif %}!",
    "{% for size in sizes %}{{ size }};{% endfor %}",
    "{{ groups['all'] | sort | first }}",
    "{{ groups['east'] | default([]) }}",
    "{{ hostvars[groups['all'] | sort | last].admin }}",
    "{{ groups['all'] | sort | map('extract', hostvars, 'number') | list }}",
    "{{ 'Yes' | bool }} {{ '0' | bool }} {{ '12' | int * 2 }}",
    "{{ site.name | b64encode | b64decode | quote }}",
    "{{ site.name | hash('sha256') | truncate(9, true, '') }}",
    "{{ site.ports | to_json }}",
    "{{ '/a/b.c' | basename | splitext }}",
    "{{ '6.10' is version('6.2', '>=') and admin is match('[a-z]') }}",
    "{{ admin | ansible.builtin.regex_search('[a-z]+') }}",
    "{{ 'a' if number else unheard_of }}",
    "{{ playbook_dir | basename }}",
    "the {{ vault_word }} is in",
)
PLAIN = ("plain", "two words", "0123", "12", "6.10", "yes", "True", "off", "1_000", "a=b", "x#y", "größe", "[1, 2]")
CONNECTION = {
    "ansible_user": ("nvidia", "{{ admin }}", "{{ vault_word }}", "u{{ number }}"),
    "ansible_ssh_user": ("older",),
    "ansible_port": ("2201", "{{ site.ports.ssh }}", "{{ 2200 + number }}"),
    "ansible_host": ("192.0.2.7", "{{ inventory_hostname }}.example", "192.0.2.{{ number }}"),
    "ansible_ssh_private_key_file": ("keys/one", "{{ playbook_dir }}/keys/two"),
    "ansible_ssh_common_args": ("-o ProxyJump=gate", "-J {{ admin }}@gate:22", "-o User=weak -oPort=2250"),
    "ansible_ssh_extra_args": ("-o StrictHostKeyChecking=accept-new",),
    "ansible_ssh_args": ("-o User=strong",),
}
CONFIG = {
    "defaults": (
        "remote_user = from_cfg ; a comment",
        "remote_port=2222",
        "private_key_file = ./keys/two",
        "host_key_checking = False",
        "hash_behaviour = merge",
    ),
    "ssh_connection": ("ssh_args = -o ControlMaster=auto -o ProxyJump=cfg-gate", "pipelining = True"),
}
PASSWORD = "open sesame"


class Generator:
    def __init__(self, seed):
        self.random, self.files = random.Random(seed), {"keys/one": "", "keys/two": ""}
        self.hosts = ["thor.example.org", "orin-[1:2]", "nano:2230", "192.0.2.9"]

    def write(self, folder):
        """Returns the inventory's path."""
        choose, files = self.random.choice, self.files
        form = choose(["hosts", "hosts.ini", "fleet.yml", "hosts-in-yaml", "folder"])
        home = choose(["", "inventories/", "inventories/production/"])
        name = f"{home}{'inventory' if form == 'folder' else form}"
        parts = [f"{name}/10-first.ini", f"{name}/20-more/second.yml"] if form == "folder" else [name]
        for number, part in enumerate(parts):
            files[part] = (self.yaml if "yml" in part or "yaml" in part else self.ini)(GROUPS[number:])
        beside = f"{name}/" if form == "folder" else home
        files |= {f"{name}/README.md": "Not [hosts]", f"{name}/old.bak": "stale"} if form == "folder" else {}
        for place in dict.fromkeys((beside, "")):
            self.vars_files(f"{place}group_vars", self.some(("all", *GROUPS)))
            self.vars_files(f"{place}host_vars", self.some(("thor.example.org", "orin-2", "nano")))
        everyone = {key: value for key, value in files.items() if not key.startswith(f"{beside}group_vars/all")}
        self.files = files = everyone | {f"{beside}group_vars/all/base.yml": json.dumps(ALWAYS)}
        files[f"{beside}group_vars/all/vault.yml"] = encrypted("vault_word: hush", PASSWORD, choose([None, "prod"]))
        source = choose(
            ["vault_password_file = .pass", "vault_password_file=ask.sh", "vault_identity_list = prod@.pass"]
        )
        sections = {name: self.some(lines) + [source] * (name == "defaults") for name, lines in CONFIG.items()}
        files["ansible.cfg"] = "".join(f"[{name}]\n" + "\n".join(lines) + "\n" for name, lines in sections.items())
        write_files(folder, files | {".pass": f"{PASSWORD}\n", "ask.sh": f"#!/bin/sh\necho {PASSWORD}\n"})
        (folder / "ask.sh").chmod(0o755)
        return folder / name

    def some(self, choices):
        return [choice for choice in choices if self.random.random() < 0.5]

    def variables(self):
        choose = self.random.choice
        own = {f"v_{self.random.randrange(12)}": choose(choose([TEMPLATES, TEMPLATES, PLAIN])) for _ in range(3)}
        return own | {name: choose(values) for name, values in CONNECTION.items() if self.random.random() < 0.12}

    def members(self, groups):
        """Each group's hosts and children."""
        return {group: (self.some(self.hosts), self.some(groups[n + 2 :])) for n, group in enumerate(groups)}

    def ini(self, groups):
        def quoted(text):
            return text if text.isalnum() else '"' + text.replace("\\", "\\\\") + '"'

        def host(name):
            return " ".join([name, *(f"{key}={quoted(value)}" for key, value in self.variables().items())])

        lines = ["# the boards", *map(host, self.hosts[:2])]
        for group, (hosts, children) in self.members(groups).items():
            own = [f"{key} = {value}" for key, value in self.variables().items()]
            own += self.some([f"ansible_group_priority={self.random.randrange(3)}"])
            lines += [f"[{group}:vars]", *own, f"[{group}]  # a group", *(f"  {host(h)} # one" for h in hosts)]
            lines += ["; more", f"[{group}:children]", *children, ""]
        return "\n".join(lines)

    def mapping(self):
        lines = []
        for name, value in self.variables().items():
            if value in PLAIN[:2] or ("{" not in value and name.startswith("ansible_") and self.random.random() < 0.3):
                lines.append(f"{name}: !vault |\n{indent(encrypted(value, PASSWORD), '  ')}")
            else:
                lines.append(f"{name}: {json.dumps(value) if '{' in value else value}\n")
        return "".join(lines)

    def yaml(self, groups):
        def hosts(names):
            return "hosts:\n" + indent("".join(f"{name}:\n{indent(self.mapping(), '  ')}" for name in names), "  ")

        text = f"---\nall:\n{indent(hosts(self.hosts[:2]), '  ')}"
        for group, (own, children) in self.members(groups).items():
            body = f"vars:\n{indent(self.mapping(), '  ')}{hosts(own)}"
            text += f"{group}:\n" + indent(body + "children:\n" + "".join(f"  {c}:\n" for c in children), "  ")
        return text

    def vars_files(self, folder, names):
        for name in names:
            for ending in self.random.choice([[""], [".yml"], ["/a.yml", "/b/c.yaml"]]):
                text = self.mapping()
                self.files[f"{folder}/{name}{ending}"] = (
                    encrypted(text, PASSWORD) if self.random.random() < 0.2 else text
                )
