"""Reading inventories: pyinfra's Python files, and YAML in Ansible's format."""
