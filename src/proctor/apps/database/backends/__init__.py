"""A backend runs queries on one kind of server, under the settings of a trial."""
