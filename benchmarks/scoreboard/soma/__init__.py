"""A simulated capture of NVIDIA's SOMA body: markers, views and a scan, with the true skin.

Nothing in this package imports bodyfit, so the truth owes nothing to its body, skinning, joint centres or sites.
Lengths are in metres, and Y is up.
"""
