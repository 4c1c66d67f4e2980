"""What a board records of each deploy, and the holds and refusals that follow from the last one."""
