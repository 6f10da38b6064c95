"""The series that are farthest from their nearest neighbours."""
