"""The helper's own machinery: requests, jobs, files, processes and systemd."""
