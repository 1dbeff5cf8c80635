"""The MOBA ladder, from aiming a shot to a full 1v1."""
