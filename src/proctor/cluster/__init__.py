"""The same work on a Ray cluster. Ray places each job, and runs it again if its worker or node dies."""
