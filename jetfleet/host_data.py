"""jetfleet's keys in pyinfra's host data."""

KEY = "jetfleet"
# The inventory's folder, where a host has come from an inventory that jetfleet read.
FOLDER_KEY = "jetfleet_folder"
# For a host with no settings: why jetfleet cannot tell how to reach it.
OBSTACLE_KEY = "jetfleet_obstacle"
