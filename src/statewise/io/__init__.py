"""From a file as a person saved it to a clean table, its columns' roles and its real time."""
