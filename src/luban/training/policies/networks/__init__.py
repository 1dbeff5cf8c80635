"""Networks: one protocol, and the kinds that follow it."""

from luban.training.policies.networks.protocol import Network
from luban.training.policies.networks.standard import Standard
from luban.training.policies.spec import PolicySpec


def network_for(spec: PolicySpec, acts: bool = True) -> Network:
    """A network that does not act is a critic, and has only values."""
    return Standard(spec, acts)
