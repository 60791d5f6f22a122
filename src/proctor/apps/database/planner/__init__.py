"""This package reads PostgreSQL's plans and catalogue, and answers the index advisor's questions."""
