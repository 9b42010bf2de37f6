"""Estimating what stays fixed through a take: the subject, the cameras, and how other models map to ours."""
