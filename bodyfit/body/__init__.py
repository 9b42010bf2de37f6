"""The body model: skeleton, shape, skinning and sites."""
